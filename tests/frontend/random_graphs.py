"""Seeded random graphs that ONNX Runtime runs.

A graph grows one node at a time. Each node is run at once, so the next can be fitted to real shapes and values, and
one that ONNX Runtime refuses or that overflows is dropped. Shapes, axes and the like are now constants and now inputs,
and inputs have named dimensions at random, so that one operator meets all three kinds of size.
"""

import os
from dataclasses import dataclass

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Or ONNX Runtime reports its use to its makers.

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper
from onnxruntime.capi import onnxruntime_pybind11_state as ort_errors

REFUSALS = (ort_errors.Fail, ort_errors.InvalidArgument, ort_errors.NotImplemented, ort_errors.RuntimeException)
MOST_ELEMENTS = 3000


@dataclass
class Value:
    name: str
    array: np.ndarray
    # Free of rounding error, so that a comparison or a cast to integer has one right answer.
    is_exact: bool = True

    @property
    def shape(self):
        return list(self.array.shape)

    @property
    def rank(self):
        return self.array.ndim


class UnfitError(Exception):
    """The graph has no value that the chosen operator could take, or its result is of no use."""


def declare(name, array, shape=None):
    element = helper.np_dtype_to_tensor_dtype(array.dtype)
    return helper.make_tensor_value_info(name, element, array.shape if shape is None else shape)


class RandomGraph:
    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.opset = self.pick([9, 10, 11, 12, 13, 14, 17, 18, 19, 21, 22])
        self.nodes, self.values, self.constants, self.inputs = [], [], [], []
        self.names = (f"v{number}" for number in range(10**6))
        rank = self.pick([0, 1, 2, 3, 3, 4, 4, 4, 4, 5])
        self.values.append(self.input(self.numbers([self.extent() for _ in range(rank)]), may_vary=True))

    def pick(self, choices):
        return choices[self.rng.integers(len(choices))]

    def chance(self, probability):
        return bool(self.rng.random() < probability)

    def between(self, low, high):
        return int(self.rng.integers(low, high + 1))

    def extent(self):
        return 0 if self.chance(0.01) else self.pick([1, 2, 3, 4, 5, 6, 7, 8, 17])

    def axis(self, rank):
        if rank == 0:
            raise UnfitError
        return self.between(-rank if self.opset >= 11 else 0, rank - 1)

    def axes(self, rank):
        if rank == 0:
            raise UnfitError
        chosen = self.rng.permutation(rank)[: self.between(1, rank)]
        return [int(axis) - rank * (self.opset >= 11 and self.chance(0.3)) for axis in chosen]

    def numbers(self, shape, dtype=np.float32):
        if np.prod(shape) > MOST_ELEMENTS:
            raise UnfitError
        whole = self.rng.integers(-16, 17, shape)
        return np.asarray(self.patterned(whole / 8) if np.dtype(dtype).kind == "f" else whole).astype(dtype)

    def patterned(self, smooth):
        """Now and then zeros and ones, sparse data or an outlier, since smooth data hides faults."""
        chances = self.rng.random(np.shape(smooth))
        with_outlier = np.where(chances == np.max(chances, initial=0), -256, smooth)
        return self.pick([smooth, smooth, smooth, chances < 0.5, smooth * (chances < 0.15), with_outlier])

    def value(self, kinds="fib", ranks=range(9), exact=False, filled=False):
        """An earlier result, most often a recent one."""
        fitting = [
            value
            for value in self.values
            if value.array.dtype.kind in kinds and value.rank in ranks
            and (value.is_exact or not exact) and (value.array.size > 0 or not filled)
        ]  # fmt: skip
        if not fitting:
            raise UnfitError
        return fitting[-1] if self.chance(0.6) else self.pick(fitting)

    def constant(self, array, dtype=None):
        self.constants.append(Value(next(self.names), np.asarray(array, dtype)))
        return self.constants[-1]

    def input(self, array, may_vary=False):
        value = Value(next(self.names), np.asarray(array))
        varies = may_vary and self.chance(0.5)
        shape = [self.pick([n, f"n{n}", f"n{n}", None]) if varies else n for n in value.shape]
        self.inputs.append((value, declare(value.name, value.array, shape)))
        return value

    def operand(self, shape, dtype=np.float32):
        array = self.numbers(shape, dtype)
        return self.constant(array) if self.chance(0.7) else self.input(array, may_vary=True)

    def listed(self, numbers, dtype=np.int64):
        """A small tensor that decides a shape."""
        return (self.constant if self.chance(0.8) else self.input)(np.asarray(numbers, dtype))

    def partner(self, x):
        """Something to broadcast with `x`."""
        alike = [v for v in self.values if v.array.dtype == x.array.dtype and v.shape in (x.shape, x.shape[1:], [])]
        if alike and self.chance(0.5):
            return self.pick(alike)
        shape = [1 if self.chance(0.3) else self.between(2, 3) if n == 1 else n for n in x.shape]
        return self.operand(shape[self.between(0, x.rank) :], x.array.dtype)

    def add(self, op_type, *inputs, outputs=1, exact=False, since=None, **attributes):
        """`since` maps a list's name to the opset from which it is an input, and no longer an attribute."""
        for name, opset in (since or {}).items():
            if self.opset >= opset and name in attributes:
                inputs = (*inputs, self.listed(attributes.pop(name)))
        names = [next(self.names) for _ in range(outputs)]
        node = helper.make_node(op_type, [value.name if value else "" for value in inputs], names, **attributes)
        given = {value.name: value.array for value in inputs if value}
        model = self.model([node], [declare(name, array) for name, array in given.items()], [], names)
        try:
            arrays = run_unoptimised(model, given)
        except (*REFUSALS, ort_errors.InvalidGraph) as refusal:
            raise UnfitError from refusal
        if any(array.size > MOST_ELEMENTS or not np.all(np.abs(array.astype(float)) < 1e3) for array in arrays):
            raise UnfitError
        is_exact = exact and all(value.is_exact for value in inputs if value)
        results = [Value(name, a, is_exact or a.dtype.kind != "f") for name, a in zip(names, arrays, strict=True)]
        self.nodes.append(node)
        self.values += results
        return results[0]

    def model(self, nodes, inputs, constants, outputs):
        initializers = [numpy_helper.from_array(value.array, value.name) for value in constants]
        results = [onnx.ValueInfoProto(name=name) for name in outputs]
        graph = helper.make_graph(nodes, "random", inputs, results, initializers)
        return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", self.opset)])

    def finish(self):
        """The model, its inputs and the outputs that ONNX Runtime gave."""
        used = {name for node in self.nodes for name in node.input}
        outputs = [value for value in self.values[1:] if value.name not in used or self.chance(0.15)]
        inputs = [(value, declared) for value, declared in self.inputs if value.name in used]
        constants = [value for value in self.constants if value.name in used]
        model = self.model(self.nodes, [declared for _, declared in inputs], constants, [v.name for v in outputs])
        return model, {value.name: value.array for value, _ in inputs}, {value.name: value.array for value in outputs}


def run_unoptimised(model, inputs):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, inputs)


def generate(seed, growths):
    """A graph made by calling some of `growths` on it. Each adds a node or a few."""
    for attempt in range(100):
        try:
            graph = RandomGraph([seed, attempt])
        except UnfitError:
            continue
        wanted = graph.between(2, 12)
        for _ in range(100):
            try:
                graph.pick(growths)(graph)
            except UnfitError:
                continue
            if len(graph.nodes) >= wanted:
                return graph.finish()
    raise AssertionError(f"no graph for seed {seed}")
