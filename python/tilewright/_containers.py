"""Between Python's lists, dicts and None, and the tensors that stand for them in a library (docs/libraries.md)."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilewright._errors import InputError
from tilewright._tensors import ELEMENT_TYPES, as_array, dtype_of

CONTAINERS_KEY = "tilewright.containers"


@dataclass(frozen=True)
class Container:
    """An input or an output that is a sequence, an optional or a map."""

    name: str
    role: str
    position: int
    kind: str
    optional: bool
    type: int
    shape: list[int] | None
    second_part: str
    key_type: int = 0
    keys: list[int] | list[str] | None = None

    def type_text(self) -> str:
        """As ONNX Runtime writes it."""
        text = f"tensor({ELEMENT_TYPES[self.type].onnx_name})"
        if self.key_type:
            text = f"map({ELEMENT_TYPES[self.key_type].onnx_name},{text})"
        if self.kind in ("sequence", "maps"):
            text = f"seq({text})"
        return f"optional({text})" if self.optional else text

    def take_apart(self, value: Any) -> dict[str, Any]:
        """The inputs to give the library."""
        if value is None and self.optional:
            return {}
        if self.kind == "tensor":
            return {self.name: as_array(self.name, self.type, value)[np.newaxis]}
        if self.kind == "map" and isinstance(value, Mapping):
            return {self.name: list(value.values()), self.second_part: list(value)}
        if self.kind != "sequence" or not isinstance(value, list | tuple):
            expected = "dict" if self.kind == "map" else "list of arrays"
            raise InputError(f"input '{self.name}' is {type(value).__name__}, but the model expects a {expected}")
        items = [as_array(self.name, self.type, item) for item in value]
        rank = len(self.shape) if self.shape is not None else max((item.ndim for item in items), default=0)
        for position, item in enumerate(items):
            if self.shape is not None and item.ndim != rank:
                raise InputError(f"item {position} of input '{self.name}' has rank {item.ndim}, but needs rank {rank}")
        elements = np.concatenate([item.ravel() for item in items]) if items else np.empty(0, dtype_of(self.type))
        shapes = np.array([(-1,) * (rank - item.ndim) + item.shape for item in items], np.int64).reshape(
            len(items), rank
        )
        return {self.name: elements, self.second_part: shapes[np.newaxis] if self.optional else shapes}

    def put_together(self, parts: Mapping[str, NDArray[Any]]) -> Any:
        """From the library's outputs."""
        first = parts[self.name]
        if self.keys is not None:
            return [dict(zip(self.keys, row, strict=True)) for row in first.tolist()]
        if self.kind == "tensor":
            return first[0, ...] if len(first) else None
        second = parts[self.second_part]
        if self.kind == "map":
            return dict(zip(second.tolist(), first.tolist(), strict=True))
        if self.optional and not len(second):
            return None
        shapes = second[0] if self.optional else second
        ends = np.abs(shapes.prod(axis=1)).cumsum()
        return [
            elements.reshape(shape[shape >= 0])
            for elements, shape in zip(np.split(first, ends), shapes, strict=False)  # The last piece is empty.
        ]


def refuse_containers(names: Iterable[str], containers: Mapping[str, Container]) -> None:
    for name in names:
        if name in containers:
            raise InputError(f"'{name}' is {containers[name].type_text()}, and an OrtValue is a tensor\nfix: call run")
