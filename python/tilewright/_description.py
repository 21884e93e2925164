"""What a session says about its model."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

from tilewright._containers import CONTAINERS_KEY, Container
from tilewright._library import ModelInfo, TensorInfo, decode
from tilewright._tensors import ELEMENT_TYPES

# src/frontend/onnx/declarations.h describes it. The libraries of version 0.1 lack it.
_DECLARATIONS_KEY = "tilewright.model"
_ROUNDING_KEY = "tilewright.rounding"
_NO_VERSION = 2**63 - 1  # As ONNX Runtime reports it.


@dataclass(frozen=True)
class NodeArg:
    """An input or an output. An extent that varies is its name, or None if it has none."""

    name: str
    type: str
    shape: list[int | str | None]


@dataclass(frozen=True)
class ModelMetadata:
    custom_metadata_map: dict[str, str]
    model_hash: str
    target: dict[str, Any]
    tool_version: str
    producer_name: str = ""
    graph_name: str = ""
    domain: str = ""
    description: str = ""
    graph_description: str = ""
    version: int = _NO_VERSION


def _describe(tensor: TensorInfo, unnamed: set[str], declared: Sequence[str] = ()) -> NodeArg:
    def extent(axis: int) -> int | str | None:
        if tensor.shape[axis] >= 0:
            return int(tensor.shape[axis])
        name = (declared[axis] if len(declared) == tensor.rank else "") or decode(tensor.dim_names[axis])
        return None if not name or name in unnamed else name

    element = ELEMENT_TYPES[tensor.type].onnx_name
    return NodeArg(decode(tensor.name), f"tensor({element})", [extent(axis) for axis in range(tensor.rank)])


def _describe_container(container: Container) -> NodeArg:
    shape = (container.shape or []) if container.kind == "tensor" else []
    return NodeArg(container.name, container.type_text(), [extent if extent >= 0 else None for extent in shape])


class Description:
    """Each call makes its result afresh, since callers change them."""

    def __init__(self, info: ModelInfo) -> None:
        self._info = info
        self._inputs: list[TensorInfo] = info.inputs[: info.input_count]
        self._outputs: list[TensorInfo] = info.outputs[: info.output_count]
        self.input_types = {decode(tensor.name): tensor.type for tensor in self._inputs}
        self.output_types = {decode(tensor.name): tensor.type for tensor in self._outputs}
        # What the compiler calls the dimensions that the model gives no name.
        self._unnamed = {f"{decode(tensor.name)}[{axis}]" for tensor in self._inputs for axis in range(tensor.rank)}
        self._metadata = {decode(item.key): decode(item.value) for item in info.metadata[: info.metadata_count]}
        self._metadata.pop(_ROUNDING_KEY, None)
        self._declared = json.loads(self._metadata.pop(_DECLARATIONS_KEY, "{}"))
        containers = [Container(**entry) for entry in json.loads(self._metadata.pop(CONTAINERS_KEY, "[]"))]
        self.has_containers = bool(containers)
        self.input_containers = {one.name: one for one in containers if one.role == "input"}
        self.output_containers = {one.name: one for one in containers if one.role == "output"}
        for one in containers:  # Second parts come last, and are none of the model's own.
            if one.second_part:
                (self._inputs if one.role == "input" else self._outputs).pop()
        self.output_names = [decode(tensor.name) for tensor in self._outputs]
        self._output_dims = self._declared.pop("output_dims", [()] * len(self._outputs))

    def inputs(self, *, overridable: bool) -> list[NodeArg]:
        described = []
        for tensor in self._inputs:
            container = self.input_containers.get(decode(tensor.name))
            if overridable == bool(tensor.is_optional and not container):
                described.append(_describe_container(container) if container else _describe(tensor, self._unnamed))
        return described

    def outputs(self) -> list[NodeArg]:
        return [
            _describe_container(self.output_containers[name])
            if name in self.output_containers
            else _describe(tensor, self._unnamed, declared)
            for name, tensor, declared in zip(self.output_names, self._outputs, self._output_dims, strict=True)
        ]

    def required_inputs(self) -> list[str]:
        return [decode(tensor.name) for tensor in self._inputs if not tensor.is_optional]

    def metadata(self) -> ModelMetadata:
        known = {field.name for field in fields(ModelMetadata)}  # A later compiler may declare more.
        return ModelMetadata(
            custom_metadata_map=dict(self._metadata),
            model_hash=decode(self._info.model_hash),
            target=json.loads(self._info.target),
            tool_version=decode(self._info.tool_version),
            **{key: value for key, value in self._declared.items() if key in known and value is not None},
        )
