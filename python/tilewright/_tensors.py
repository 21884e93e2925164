"""Between NumPy's arrays and the C API's tensors."""

import contextlib
import ctypes
import functools
import importlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilewright._errors import InputError
from tilewright._library import Input, Library, Output, String, decode, encode, release_when_collected


@dataclass(frozen=True)
class ElementType:
    onnx_name: str
    numpy_name: str
    # For a type that NumPy has only through ml_dtypes. Without that package, arrays hold its bits.
    bits: int = 0


STRING = 8
ELEMENT_TYPES = {
    1: ElementType("float", "float32"),
    2: ElementType("uint8", "uint8"),
    3: ElementType("int8", "int8"),
    4: ElementType("uint16", "uint16"),
    5: ElementType("int16", "int16"),
    6: ElementType("int32", "int32"),
    7: ElementType("int64", "int64"),
    STRING: ElementType("string", "object"),
    9: ElementType("bool", "bool"),
    10: ElementType("float16", "float16"),
    11: ElementType("double", "float64"),
    12: ElementType("uint32", "uint32"),
    13: ElementType("uint64", "uint64"),
    16: ElementType("bfloat16", "bfloat16", 16),
    17: ElementType("float8e4m3fn", "float8_e4m3fn", 8),
    18: ElementType("float8e4m3fnuz", "float8_e4m3fnuz", 8),
    19: ElementType("float8e5m2", "float8_e5m2", 8),
    20: ElementType("float8e5m2fnuz", "float8_e5m2fnuz", 8),
    21: ElementType("uint4", "uint4", 4),
    22: ElementType("int4", "int4", 4),
    23: ElementType("float4e2m1", "float4_e2m1fn", 4),
    24: ElementType("float8e8m0", "float8_e8m0fnu", 8),
    25: ElementType("uint2", "uint2", 2),
    26: ElementType("int2", "int2", 2),
}


def _bits_dtype(element: ElementType) -> np.dtype[Any]:
    return np.dtype(np.uint16 if element.bits > 8 else np.uint8)


@functools.cache
def dtype_of(code: int) -> np.dtype[Any]:
    element = ELEMENT_TYPES[code]
    if not element.bits:
        return np.dtype(element.numpy_name)
    with contextlib.suppress(ImportError, AttributeError):
        scalar_type: type[np.generic] = getattr(importlib.import_module("ml_dtypes"), element.numpy_name)
        return np.dtype(scalar_type)
    return _bits_dtype(element)


def code_of(dtype: np.dtype[Any]) -> int:
    for code, element in ELEMENT_TYPES.items():
        if element.numpy_name == dtype.name:
            return code
    raise InputError(f"no tensor has elements of {dtype.name}")


def _numbers(name: str, code: int, value: Any) -> NDArray[Any]:
    dtype, element = dtype_of(code), ELEMENT_TYPES[code]
    # Python's own numbers and lists have no type to get wrong, unless it would drop a fraction.
    array = np.asarray(value)
    if isinstance(value, list | tuple | int | float) and not isinstance(value, np.generic):
        is_exact = array.size == 0 or array.dtype.kind in ("biuf" if dtype.kind in "fV" else "biu")
        array = np.asarray(value, dtype) if is_exact and dtype.name == element.numpy_name else array
    if array.dtype != dtype:
        if array.dtype.name == dtype.name:
            array = array.astype(dtype)  # The other byte order.
        elif not element.bits or array.dtype != _bits_dtype(element):
            raise InputError(f"input '{name}' is {array.dtype.name}, but the model expects {element.numpy_name}")
    if 0 < element.bits < 8:
        array = np.asarray(array.view(np.uint8) & ((1 << element.bits) - 1))
    return array if array.flags.c_contiguous and array.flags.aligned else array.copy()


def _strings(name: str, array: NDArray[Any]) -> tuple[ctypes.Array[String], list[bytes]]:
    texts = [encode(item) if isinstance(item, str) else item for item in array.flat]
    views = (String * len(texts))()
    for view, text in zip(views, texts, strict=True):
        if not isinstance(text, bytes):
            raise InputError(f"input '{name}' holds {type(text).__name__}, but the model expects strings")
        view.data, view.size = ctypes.cast(ctypes.c_char_p(text), ctypes.c_void_p), len(text)
    return views, texts


def to_input(name: str, codes: Mapping[str, int], value: Any, keep: list[Any]) -> Input:
    """Copies only what is not dense and row-major. The result points into what this adds to `keep`."""
    if name not in codes:
        raise InputError(f"the model has no input {name!r}; it has {', '.join(map(repr, codes))}")
    if (code := codes[name]) == STRING:
        array = np.asarray(value, dtype=object)
        views, texts = _strings(name, array)
        keep += (views, texts)
        address = ctypes.addressof(views)
    else:
        array = _numbers(name, code, value)
        keep.append(array)
        address = array.ctypes.data
    return Input(encode(name), code, array.ndim, (ctypes.c_int64 * array.ndim)(*array.shape), address)


class _Result:
    """Owns the memory of one output, for the array that NumPy makes of it."""

    def __init__(self, library: Library, output: Output) -> None:
        release_when_collected(self, library, output)
        self.__array_interface__ = {
            "version": 3,
            "typestr": "|u1",
            "shape": (output.bytes,),
            "data": (output.data, False),
        }


def from_output(library: Library, output: Output) -> NDArray[Any]:
    """Takes over the output's memory."""
    memory = np.asarray(_Result(library, output))
    shape = output.shape[: output.rank]
    if output.type != STRING:
        return memory.view(dtype_of(output.type)).reshape(shape)
    views = (String * (output.bytes // ctypes.sizeof(String))).from_address(output.data)
    return np.array([decode(ctypes.string_at(view.data, view.size)) for view in views], dtype=object).reshape(shape)
