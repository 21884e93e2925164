"""What a session says about its model."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

from tilewright._library import ModelInfo, TensorInfo, decode
from tilewright._tensors import ELEMENT_TYPES

# src/frontend/onnx/declarations.h describes it. The libraries of version 0.1 lack it.
_DECLARATIONS_KEY = "tilewright.model"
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
        self._declared = json.loads(self._metadata.pop(_DECLARATIONS_KEY, "{}"))
        self._output_dims = self._declared.pop("output_dims", [()] * len(self._outputs))

    def inputs(self, *, optional: bool) -> list[NodeArg]:
        return [_describe(tensor, self._unnamed) for tensor in self._inputs if bool(tensor.is_optional) == optional]

    def outputs(self) -> list[NodeArg]:
        pairs = zip(self._outputs, self._output_dims, strict=True)
        return [_describe(tensor, self._unnamed, declared) for tensor, declared in pairs]

    def metadata(self) -> ModelMetadata:
        known = {field.name for field in fields(ModelMetadata)}  # A later compiler may declare more.
        return ModelMetadata(
            custom_metadata_map=dict(self._metadata),
            model_hash=decode(self._info.model_hash),
            target=json.loads(self._info.target),
            tool_version=decode(self._info.tool_version),
            **{key: value for key, value in self._declared.items() if key in known and value is not None},
        )
