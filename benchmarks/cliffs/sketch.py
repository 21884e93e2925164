"""A small graph while it is drawn, with its inputs."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

T = TypeVar("T")

# An open size is odd as often as not, and the library is not told its value.
Sizes = Literal["usual", "odd", "open"]
KINDS_OF_SIZES: tuple[Sizes, ...] = ("usual", "odd", "open")

OPSET = 20
ML_OPERATORS = ("CategoryMapper", "LabelEncoder", "Scaler", "Normalizer")


@dataclass(frozen=True)
class Extent:
    """One that a model may leave open."""

    name: str
    value: int


Shape = Sequence[int | Extent]


def values_of(shape: Shape) -> list[int]:
    return [extent.value if isinstance(extent, Extent) else extent for extent in shape]


class Sketch:
    def __init__(self, rng: np.random.Generator, sizes: Sizes) -> None:
        self.rng = rng
        self.sizes = sizes
        self.inputs: dict[str, NDArray[Any]] = {}
        self.nodes: list[onnx.NodeProto] = []
        self.choices: list[str] = []  # For the title.
        self.declared: list[onnx.ValueInfoProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.count = 0

    def pick(self, *choices: T) -> T:
        return choices[self.rng.integers(len(choices))]

    def option(self, name: str, *choices: T) -> T:
        choice = self.pick(*choices)
        self.choices.append(f"{name} {choice}" if name else str(choice))
        return choice

    def width(self, *usual: int) -> int:
        """An extent that weights fix, such as a number of channels."""
        value = self.pick(*usual)
        return value + int(self.rng.integers(1, 8)) if self.sizes == "odd" and value > 8 else value

    def extent(self, name: str, *usual: int) -> Extent:
        value = self.pick(*usual)
        is_odd = self.sizes == "odd" or (self.sizes == "open" and self.pick(False, True))
        return Extent(name, value + int(self.rng.integers(1, 2 + value // 8)) if is_odd and value > 4 else value)

    def given(self, shape: Shape, array: NDArray[Any]) -> str:
        name = f"input{len(self.inputs)}"
        self.inputs[name] = array
        is_open = self.sizes == "open"
        declared = [(x.name if is_open else x.value) if isinstance(x, Extent) else x for x in shape]
        self.declared.append(
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), declared)
        )
        return name

    def input(self, *shape: int | Extent, low: float = -2, high: float = 2) -> str:
        return self.given(shape, self.rng.uniform(low, high, values_of(shape)).astype(np.float32))

    def indices(self, limit: int, *shape: int | Extent) -> str:
        return self.given(shape, self.rng.integers(limit, size=values_of(shape)))

    def name(self) -> str:
        self.count += 1
        return f"value{self.count}"

    def constant(self, value: Any) -> str:
        array = np.asarray(value)
        self.constants.append(
            numpy_helper.from_array(array.astype(np.float32) if array.dtype == np.float64 else array, self.name())
        )
        return self.constants[-1].name

    def weights(self, *shape: int, fan_in: int | None = None) -> str:
        return self.constant(self.rng.standard_normal(shape) / math.sqrt(fan_in or math.prod(shape[1:])))

    def several(self, count: int, operator: str, *inputs: Any, **attributes: Any) -> list[str]:
        """An input that is no name becomes a constant."""
        names = [given if isinstance(given, str) else self.constant(given) for given in inputs]
        outputs = [self.name() for _ in range(count)]
        domain = "ai.onnx.ml" if operator in ML_OPERATORS else ""
        self.nodes.append(helper.make_node(operator, names, outputs, domain=domain, **attributes))
        return outputs

    def node(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        return self.several(1, operator, *inputs, **attributes)[0]

    def conv(self, x: str, inputs: int, outputs: int, side: int = 1, stride: int = 1, **attributes: Any) -> str:
        dilation, rank = attributes.pop("dilation", 1), attributes.pop("rank", 2)
        weights = self.weights(outputs, inputs // attributes.get("group", 1), *[side] * rank)
        window = {"strides": [stride] * rank, "dilations": [dilation] * rank, "pads": [side // 2 * dilation] * 2 * rank}
        return self.node("Conv", x, weights, self.weights(outputs), **window, **attributes)

    def linear(self, x: str, inputs: int, outputs: int) -> str:
        return self.node(
            "Add", self.node("MatMul", x, self.weights(inputs, outputs, fan_in=inputs)), self.weights(outputs)
        )

    def layer_norm(self, x: str, width: int) -> str:
        return self.node("LayerNormalization", x, self.weights(width), self.weights(width))

    def silu(self, x: str) -> str:
        return self.node("Mul", x, self.node("Sigmoid", x))

    def shape_like(self, x: str, *parts: int | slice) -> str:
        """As exporters compute a shape: a slice takes extents of `x`."""
        pieces = [
            self.node("Shape", x, start=part.start, end=part.stop) if isinstance(part, slice) else [part]
            for part in parts
        ]
        return self.node("Concat", *pieces, axis=0)

    def model(self, outputs: str | list[str]) -> onnx.ModelProto:
        results = [onnx.ValueInfoProto(name=name) for name in ([outputs] if isinstance(outputs, str) else outputs)]
        graph = helper.make_graph(self.nodes, "drawn", self.declared, results, self.constants)
        opsets = [helper.make_opsetid("", OPSET), helper.make_opsetid("ai.onnx.ml", 3)]
        return onnx.shape_inference.infer_shapes(helper.make_model(graph, opset_imports=opsets, ir_version=9))


# Adds a graph's nodes, and returns its outputs.
Family = Callable[[Sketch], str | list[str]]


def batch(g: Sketch) -> Extent:
    return g.extent("batch", 1, 1, 1, 2, 4)


def image(g: Sketch, multiple: int = 1) -> tuple[str, int]:
    """A feature map from some depth of a network, and its channels."""
    usual, side = g.pick((16, 160), (32, 112), (64, 56), (64, 80), (128, 28), (128, 40), (256, 14), (256, 20), (512, 7))
    channels = g.width(usual) // multiple * multiple
    return g.input(batch(g), channels, g.extent("height", side), g.extent("width", side)), channels


def signal(g: Sketch) -> tuple[str, int]:
    usual, length = g.pick((32, 8000), (64, 4000), (128, 2000), (256, 500), (512, 100))
    channels = g.width(usual)
    return g.input(batch(g), channels, g.extent("length", length)), channels


def tokens(g: Sketch, multiple: int = 1) -> tuple[str, int]:
    width = g.width(128, 256, 384, 768) // multiple * multiple
    return g.input(batch(g), g.extent("sequence", 16, 64, 128, 197, 512, 1500), width), width


def tensor(g: Sketch) -> str:
    return g.pick(image, image, signal, tokens, tokens)(g)[0]
