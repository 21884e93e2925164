"""A small language model, in each of the ways in which exporters write one."""

from dataclasses import dataclass

import numpy as np
import onnx
from onnx import helper, numpy_helper

HEADS, GROUPS, SIZE, WORDS, POSITIONS, LAYERS = 4, 2, 16, 100, 96, 2
WIDTH = HEADS * SIZE


def quantised(weights, bits=4, block=32):
    """MatMulNBits' codes and scales for a matrix of [column, step]."""
    blocks = weights.reshape(len(weights), -1, block)
    half = 1 << (bits - 1)
    scales = np.abs(blocks).max(-1, keepdims=True) / (half - 1)
    codes = (np.rint(blocks / scales) + half).astype(np.uint8).reshape(*blocks.shape[:2], -1, 8 // bits)
    return (codes << np.arange(0, 8, bits, dtype=np.uint8)).sum(-1, dtype=np.uint8), scales[..., 0]


@dataclass
class Decoder:
    attention: str = "grouped"  # Or "concatenated", "scattered" or "written out".
    weights: str = "float32"  # Or "float16" or "int4".
    accuracy_level: int = 0
    words: int = WORDS
    slices_positions: bool = False  # As Whisper's export does.

    @property
    def dtype(self):
        return np.dtype("f2" if self.weights == "float16" else "f4")

    @property
    def has_room(self):
        return self.attention in ("grouped", "scattered")

    def constant(self, array):
        self.constants.append(numpy_helper.from_array(np.asarray(array), f"c{len(self.constants)}"))
        return self.constants[-1].name

    def noise(self, *shape, scale=1.0):
        return (self.rng.standard_normal(shape) * scale).astype(self.dtype)

    def node(self, op_type, *inputs, outputs=None, **attributes):
        domain, _, op_type = op_type.rpartition(".")
        inputs = [x if isinstance(x, str) else self.constant(x) for x in inputs]
        outputs = outputs or [f"v{len(self.nodes)}"]
        self.nodes.append(helper.make_node(op_type, inputs, outputs, outputs[0], domain=domain, **attributes))
        return outputs[0]

    def matrix(self, columns, depth):
        weights = self.noise(columns, depth, scale=depth**-0.5)
        return [self.constant(x) for x in (quantised(weights) if self.weights == "int4" else [weights])]

    def product(self, x, columns, depth=WIDTH, matrix=None, **options):
        matrix = matrix or self.matrix(columns, depth)
        if self.weights != "int4":
            return self.node("MatMul", x, self.node("Transpose", *matrix), **options)
        options |= {"K": depth, "N": columns, "bits": 4, "block_size": 32, "accuracy_level": self.accuracy_level}
        return self.node("com.microsoft.MatMulNBits", x, *matrix, **options)

    def embedded(self, table):
        if self.weights != "int4":
            return self.node("Gather", *table, "ids")
        codes = self.node("Reshape", table[0], [self.words, -1])
        return self.node("com.microsoft.GatherBlockQuantized", codes, "ids", table[1], bits=4, block_size=32)

    def positions(self):
        begin = self.node("Shape", "past.0.k", start=2, end=3)
        end = self.node("Add", begin, self.node("Shape", "ids", start=1))
        return self.node("Slice", self.noise(POSITIONS, WIDTH), begin, end, [0])

    def normalised(self, x):
        return self.node("RMSNormalization", x, 1 + self.noise(WIDTH, scale=0.1))

    def heads(self, x):
        return self.node("Transpose", self.node("Reshape", x, [0, 0, -1, SIZE]), perm=[0, 2, 1, 3])

    def attend(self, q, k, v, layer):
        pasts, presents = ([f"{time}.{layer}.{part}" for part in "kv"] for time in ("past", "present"))
        if self.attention == "grouped":
            last = self.node("Sub", self.node("ReduceSum", "mask", [1], keepdims=0), 1)
            lengths = [self.node("Cast", x, to=6) for x in (last, self.node("Gather", self.node("Shape", "mask"), 1))]
            angles = np.outer(np.arange(POSITIONS), 100.0 ** -np.linspace(0, 1, SIZE // 2))
            tables = [turn(angles).astype(self.dtype) for turn in (np.cos, np.sin)]
            options = {"num_heads": HEADS, "kv_num_heads": GROUPS, "do_rotary": 1, "outputs": [f"a{layer}", *presents]}
            return self.node("com.microsoft.GroupQueryAttention", q, k, v, *pasts, *lengths, *tables, **options)
        q, k, v = map(self.heads, (q, k, v))
        if self.attention == "concatenated":
            y = self.node("Attention", q, k, v, "", *pasts, is_causal=1, outputs=[f"a{layer}", *presents])
        elif self.attention == "scattered":
            for past, fresh, present in zip(pasts, (k, v), presents, strict=True):
                self.node("TensorScatter", past, fresh, "starts", outputs=[present])
            y = self.node("Attention", q, *presents, "", "", "", "counts", is_causal=1)
        else:
            for past, fresh, present in zip(pasts, (k, v), presents, strict=True):
                self.node("Concat", past, fresh, axis=2, outputs=[present])
            k, v = (self.repeated(x) for x in presents)
            scores = self.node("MatMul", q, self.node("Transpose", k, perm=[0, 1, 3, 2]))
            scores = self.node("Add", self.node("Mul", scores, self.dtype.type(SIZE**-0.5)), "bias")
            y = self.node("MatMul", self.node("Softmax", scores), v)
        return self.node("Reshape", self.node("Transpose", y, perm=[0, 2, 1, 3]), [0, 0, -1])

    def repeated(self, x):
        copies = self.node("Expand", self.node("Unsqueeze", x, [2]), [1, 1, HEADS // GROUPS, 1, 1])
        return self.node("Reshape", copies, [0, HEADS, -1, SIZE])

    def save(self, path):
        self.rng, self.nodes, self.constants = np.random.default_rng(3), [], []
        table = self.matrix(self.words, WIDTH)
        x = self.embedded(table)
        if self.slices_positions:
            x = self.node("Add", x, self.positions())
        for layer in range(LAYERS):
            rows = self.normalised(x)
            parts = [self.product(rows, heads * SIZE) for heads in (HEADS, GROUPS, GROUPS)]
            x = self.node("Add", x, self.product(self.attend(*parts, layer), WIDTH))
            rows = self.normalised(x)
            gate, up = self.product(rows, 96), self.product(rows, 96)
            hidden = self.node("Mul", self.node("Mul", gate, self.node("Sigmoid", gate)), up)
            x = self.node("Add", x, self.product(hidden, WIDTH, 96))
        self.product(self.normalised(x), self.words, matrix=table, outputs=["logits"])

        real, port = helper.np_dtype_to_tensor_dtype(self.dtype), helper.make_tensor_value_info
        inputs = [port("ids", 7, ["b", "n"])]
        inputs += {
            "grouped": [port("mask", 7, ["b", "t"])],
            "scattered": [port("starts", 7, ["b"]), port("counts", 7, ["b"])],
            "written out": [port("bias", real, ["b", 1, "n", "t"])],
        }.get(self.attention, [])
        inputs += [port(name, real, ["b", GROUPS, "p", "d"]) for name in self.caches()]
        outputs = [port(name, real, None) for name in ("logits", *self.caches().values())]
        opsets = [helper.make_opsetid("", 24), helper.make_opsetid("com.microsoft", 1)]
        graph = helper.make_graph(self.nodes, "decoder", inputs, outputs, self.constants)
        onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=10), path)
        return path

    @staticmethod
    def caches():
        return {f"past.{layer}.{part}": f"present.{layer}.{part}" for layer in range(LAYERS) for part in "kv"}

    def empty_caches(self, room, batch=1):
        return {name: np.zeros((batch, GROUPS, room * self.has_room, SIZE), self.dtype) for name in self.caches()}

    def step(self, begin, end, batch=1):
        """The inputs besides the caches, for these positions of a text."""
        ids = (np.arange(begin, end) * 37 + np.arange(batch)[:, None]) % self.words
        hidden = np.arange(end) > np.arange(begin, end)[:, None]
        return {"ids": ids} | {
            "grouped": {"mask": np.ones((batch, end), np.int64)},
            "scattered": {"starts": np.full(batch, begin), "counts": np.full(batch, end)},
            "written out": {"bias": np.tile(hidden * np.finfo(self.dtype).min, (batch, 1, 1, 1))},
        }.get(self.attention, {})
