"""Writes convnet.onnx, a small image classifier with seeded random weights.

Its layers are the kinds that kernel libraries serve worst: channel counts that no vector width divides, grouped,
dilated, depthwise and one-dimensional convolutions, and small images of odd size.
"""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

IMAGE = (1, 3, 90, 90)
CLASSES = 10


class Network:
    """A chain of layers. Each one reads the output of the one before."""

    def __init__(self) -> None:
        self.rng = np.random.default_rng(0)
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[onnx.TensorProto] = []
        self.last = "image"
        self.channels = IMAGE[1]

    def weight(self, name: str, shape: tuple[int, ...], deviation: float) -> str:
        self.weights.append(numpy_helper.from_array(self.rng.normal(0, deviation, shape).astype(np.float32), name))
        return name

    def layer(self, op_type: str, name: str, *operands: str, **attributes: Any) -> None:
        self.nodes.append(helper.make_node(op_type, [self.last, *operands], [name], name, **attributes))
        self.last = name

    def conv(
        self, name: str, channels: int, kernel: tuple[int, int], stride: int = 1, dilation: int = 1, groups: int = 1
    ) -> None:
        shape = (channels, self.channels // groups, *kernel)
        self.layer(
            "Conv",
            name,
            self.weight(f"{name}.weight", shape, np.sqrt(2 / np.prod(shape[1:]))),
            self.weight(f"{name}.bias", (channels,), 0.1),
            pads=[dilation * (extent // 2) for extent in kernel] * 2,
            strides=[stride, stride],
            dilations=[dilation, dilation],
            group=groups,
        )
        self.layer("Relu", f"{name}.relu")
        self.channels = channels


def make_model() -> onnx.ModelProto:
    net = Network()
    net.conv("stem", 18, (5, 5), stride=2)
    net.conv("depthwise5", 18, (5, 5), groups=18)
    net.conv("expand", 36, (1, 1))
    net.conv("grouped3", 42, (3, 3), groups=6)
    net.layer("MaxPool", "pool", kernel_shape=[3, 3], strides=[2, 2], pads=[1, 1, 1, 1])
    net.conv("dilated", 35, (3, 3), dilation=2)
    net.conv("across", 35, (1, 7))
    net.conv("down", 50, (7, 1))
    net.conv("grouped5", 70, (5, 5), stride=2, groups=5)
    net.conv("depthwise7", 70, (7, 7), groups=70)
    net.conv("mix", 99, (1, 1))
    net.layer("GlobalAveragePool", "average")
    net.layer("Flatten", "features")
    net.layer("MatMul", "logits", net.weight("classifier", (net.channels, CLASSES), 0.1))
    net.layer("Softmax", "probabilities")

    graph = helper.make_graph(
        net.nodes,
        "convnet",
        [helper.make_tensor_value_info("image", onnx.TensorProto.FLOAT, IMAGE)],
        [helper.make_tensor_value_info(net.last, onnx.TensorProto.FLOAT, (1, CLASSES))],
        net.weights,
    )
    opsets = [helper.make_opsetid("", 17)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=8, producer_name="make_convnet.py")


if __name__ == "__main__":
    model = make_model()
    onnx.checker.check_model(model, full_check=True)
    onnx.save(model, Path(__file__).with_name("convnet.onnx"))
