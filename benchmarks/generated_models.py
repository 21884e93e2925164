"""Writes networks of random shapes for the cost model to learn from: python -m benchmarks.generated_models OUT SEED...

Nothing here comes from the zoo, which is kept for judging. The weights are noise, since only times are wanted.
"""

import argparse
import math
import random
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

# The multiply-adds of one layer. Longer kernels would teach the same, and cost more to time.
LEAST_WORK, MOST_WORK = 2e6, 1.2e8
SAMPLES = 4  # Of each network's input, for tuning under an error budget.


class Network:
    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)
        self.noise = np.random.default_rng(seed)
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []

    def constant(self, array: Any) -> str:
        self.constants.append(numpy_helper.from_array(np.asarray(array), f"c{len(self.constants)}"))
        return self.constants[-1].name

    def weights(self, *shape: int, fan_in: int = 100) -> str:
        return self.constant(self.noise.standard_normal(shape, np.float32) / np.float32(math.sqrt(fan_in)))

    def apply(self, op_type: str, *inputs: str, **attributes: Any) -> str:
        self.nodes.append(helper.make_node(op_type, inputs, [f"v{len(self.nodes)}"], **attributes))
        return str(self.nodes[-1].output[0])

    def width(self, work_for_each: float, most: int = 2048) -> int:
        """A number of channels that gives a layer a random amount of work. Most are multiples of 8 or 16."""
        work = math.exp(self.random.uniform(math.log(LEAST_WORK), math.log(MOST_WORK)))
        unit = self.random.choice([1, 4, 8, 8, 16, 16, 32, 64])
        return unit * math.ceil(min(max(work / work_for_each, 12), most) / unit)

    def activation(self, x: str) -> str:
        kind = self.random.choice(["none", "Relu", "Relu", "SiLU", "Gelu"])
        if kind == "SiLU":
            return self.apply("Mul", x, self.apply("Sigmoid", x))
        return x if kind == "none" else self.apply(kind, x)

    def model(self, shape: list[int], output: str) -> onnx.ModelProto:
        inputs = [helper.make_tensor_value_info("x", TensorProto.FLOAT, shape)]
        outputs = [helper.make_tensor_value_info(output, TensorProto.FLOAT, None)]
        graph = helper.make_graph(self.nodes, "generated", inputs, outputs, self.constants)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=10)


class ConvNet(Network):
    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self.is_quantised = self.random.random() < 0.25
        self.shape = [self.random.choice([1, 1, 1, 2]), 3, self.random.randint(64, 200), self.random.randint(64, 200)]

    def quantised(self, x: str) -> str:
        if not self.is_quantised:
            return x
        step, zero = self.constant(np.float32(0.031417)), self.constant(np.uint8(self.random.choice([0, 117])))
        return self.apply("DequantizeLinear", self.apply("QuantizeLinear", x, step, zero), step, zero)

    def conv(self, x: str, taps: int, stride: int = 1, groups: int = 1, outputs: int = 0) -> str:
        batch, channels, *sides = self.shape
        sides = [(side - 1) // stride + 1 for side in sides]
        fan_in = channels // groups * taps * taps
        speed = 3 if self.is_quantised or (taps, stride) == (3, 1) else 1
        outputs = outputs or self.width(batch * math.prod(sides) * fan_in / speed, 1_500_000 // math.prod(sides) + 16)
        outputs = min(outputs, 2048)
        shape = (outputs, channels // groups, taps, taps)
        if self.is_quantised:
            codes = self.constant(self.noise.integers(-127, 128, shape, np.int8))
            weights = self.apply("DequantizeLinear", codes, self.constant(np.float32(0.013717 / math.sqrt(fan_in))))
        else:
            weights = self.weights(*shape, fan_in=fan_in)
        self.shape = [batch, outputs, *sides]
        window = {"pads": [taps // 2] * 4, "strides": [stride] * 2, "group": groups}
        return self.quantised(self.activation(self.apply("Conv", x, weights, self.weights(outputs), **window)))

    def block(self, x: str, stride: int) -> str:
        before = list(self.shape)
        kind = self.random.choice(["dense", "dense", "pointwise", "separable", "separable", "grouped", "pool", "gate"])
        if kind == "pool":
            self.shape[2:] = [(side - 1) // stride + 1 for side in self.shape[2:]]
            pool = self.random.choice(["MaxPool", "AveragePool"])
            return self.quantised(self.apply(pool, x, kernel_shape=[3, 3], pads=[1] * 4, strides=[stride] * 2))
        if kind == "gate":
            self.shape[2:] = [1, 1]
            means = self.quantised(self.apply("GlobalAveragePool", x))
            gate = self.conv(self.conv(means, 1, outputs=before[1] // 4 + 1), 1, outputs=before[1])
            self.shape = before
            return self.conv(self.quantised(self.apply("Mul", x, gate)), 1, stride)
        if kind == "dense":
            y = self.conv(x, self.random.choice([3, 3, 3, 5]), stride)
        elif kind == "pointwise":
            y = self.conv(x, 1, stride)
        elif kind == "grouped":
            groups, each = self.random.choice([2, 4, 8, 16]), self.random.choice([4, 8, 16, 24])
            y = self.conv(self.conv(x, 1, outputs=groups * each), 3, stride, groups, groups * each)
        else:
            y = self.conv(x, 1) if self.random.random() < 0.7 else x
            y = self.conv(y, self.random.choice([3, 3, 5, 7]), stride, self.shape[1], self.shape[1])
        if stride > 1 or self.random.random() < 0.5:
            return y
        return self.quantised(self.apply("Add", x, self.conv(y, 1, outputs=before[1])))

    def build(self) -> onnx.ModelProto:
        shape = list(self.shape)
        x = self.conv(self.quantised("x"), self.random.choice([3, 3, 5, 7]), 2, outputs=self.random.randint(2, 8) * 8)
        while min(self.shape[2:]) > 8:
            x = self.block(self.block(x, 1), 2)
        return self.model(shape, self.apply("GlobalAveragePool", self.block(self.block(x, 1), 1)))


class Transformer(Network):
    def linear(self, x: str, inputs: int, outputs: int) -> str:
        return self.apply(
            "Add", self.apply("MatMul", x, self.weights(inputs, outputs, fan_in=inputs)), self.weights(outputs)
        )

    def attention(self, x: str, tokens: int, width: int) -> str:
        heads, depth = self.random.randint(1, 12), self.random.choice([16, 32, 48, 64, 80])
        split, joined = (self.constant(shape) for shape in ([1, tokens, heads, depth], [1, tokens, heads * depth]))
        q, k, v = (
            self.apply("Transpose", self.apply("Reshape", self.linear(x, width, heads * depth), split), perm=order)
            for order in ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3])
        )
        mixed = self.apply("MatMul", self.apply("Softmax", self.apply("MatMul", q, k)), v)
        return self.linear(
            self.apply("Reshape", self.apply("Transpose", mixed, perm=[0, 2, 1, 3]), joined), heads * depth, width
        )

    def build(self) -> onnx.ModelProto:
        tokens = self.random.choice([1, self.random.randint(4, 60), *[self.random.randint(60, 320)] * 3])
        width = self.random.randint(6, 56) * 16
        x = "x"
        for _ in range(2):
            normal = self.apply("LayerNormalization", x, self.weights(width))
            x = self.apply("Add", x, self.attention(normal, tokens, width))
            hidden = self.width(tokens * width / 2, 4096)
            x = self.apply("Add", x, self.linear(self.activation(self.linear(x, width, hidden)), hidden, width))
        return self.model([1, tokens, width], x)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("out_dir", type=Path)
    parser.add_argument("seeds", nargs="+", type=int)
    options = parser.parse_args()
    options.out_dir.mkdir(parents=True, exist_ok=True)
    for seed in options.seeds:
        network = Transformer(seed) if seed % 3 == 0 else ConvNet(seed)
        model = network.build()
        onnx.save(model, options.out_dir / f"{seed}.onnx")
        samples = options.out_dir / f"{seed}.samples"
        samples.mkdir(exist_ok=True)
        shape = [dim.dim_value for dim in model.graph.input[0].type.tensor_type.shape.dim]
        for number in range(SAMPLES):
            np.save(samples / f"{number}.npy", network.noise.standard_normal(shape, np.float32))


if __name__ == "__main__":
    main()
