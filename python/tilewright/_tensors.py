"""Between NumPy's arrays and the C API's tensors."""

import contextlib
import ctypes
import functools
import importlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from tilewright._errors import InputError
from tilewright._library import Input, Library, Output, decode, encode, release_when_collected


@dataclass(frozen=True)
class ElementType:
    onnx_name: str
    numpy_name: str
    # For a type that NumPy has only through ml_dtypes. Without that package, arrays hold its bits.
    bits: int = 0


_Nothing = ctypes.c_char * 0
# Copying up to this much is quicker than arranging for its release.
_SmallResult = ctypes.c_char * (32 << 10)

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
    27: ElementType("float6e2m3", "float6_e2m3fn", 6),
    28: ElementType("float6e3m2", "float6_e3m2fn", 6),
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
    if type(value) is np.ndarray and value.dtype == dtype and not element.bits and value.flags.carray:
        return value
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


def as_array(name: str, code: int, value: Any) -> NDArray[Any]:
    """Of the input's own type."""
    return np.asarray(value, dtype=object) if code == STRING else _numbers(name, code, value)


def _address_of(array: NDArray[Any]) -> int:
    try:
        return ctypes.addressof(_Nothing.from_buffer(cast(Any, array)))  # In a third of the time that NumPy takes.
    except (TypeError, ValueError):  # It is read-only, or of a type that the buffer protocol lacks.
        return array.ctypes.data


def _joined(name: str, items: list[Any]) -> tuple[bytearray, NDArray[np.intp]]:
    """The items' bytes with a zero before and after each, and where those zeros are."""
    try:  # Plain text needs no step for each item.
        characters = bytearray(encode("\0" + "\0".join(items) + "\0"))
        if len(zeros := (np.frombuffer(characters, np.uint8) == 0).nonzero()[0]) == len(items) + 1:
            return characters, zeros
    except TypeError:
        pass
    texts = [encode(item) if isinstance(item, str) else item for item in items]
    for text in texts:
        if not isinstance(text, bytes):
            raise InputError(f"input '{name}' holds {type(text).__name__}, but the model expects strings")
    return bytearray(b"\0" + b"\0".join(texts)), np.cumsum([0, *(len(text) + 1 for text in texts)], dtype=np.intp)


def _strings(name: str, array: NDArray[Any], keep: list[Any]) -> NDArray[np.intp]:
    """The address and the size of each."""
    characters, zeros = _joined(name, array.ravel().tolist())
    keep.append(characters)
    views = np.empty((array.size, 2), np.intp)
    starts = zeros[:-1] + 1
    np.add(starts, ctypes.addressof(_Nothing.from_buffer(characters)), views[:, 0])
    np.subtract(zeros[1:], starts, views[:, 1])
    return views


@functools.lru_cache(maxsize=1024)
def _input_without_data(name: str, code: int, shape: tuple[int, ...]) -> Input:
    return Input(encode(name), code, len(shape), (ctypes.c_int64 * len(shape))(*shape))


def set_input(
    inputs: ctypes.Array[Input], slot: int, name: str, codes: Mapping[str, int], value: Any, keep: list[Any]
) -> None:
    """Copies only what is not dense and row-major. The input points into what this adds to `keep`."""
    if name not in codes:
        raise InputError(f"the model has no input {name!r}; it has {', '.join(map(repr, codes))}")
    if (code := codes[name]) == STRING:
        array = np.asarray(value, dtype=object)
        elements = _strings(name, array, keep)
    else:
        array = elements = _numbers(name, code, value)
    keep.append(elements)
    inputs[slot] = _input_without_data(name, code, array.shape)
    inputs[slot].data = _address_of(elements)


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


def _texts(output: Output) -> NDArray[Any]:
    views = np.frombuffer(ctypes.string_at(output.data, output.bytes), np.intp).reshape(-1, 2)
    if not len(views):
        return np.empty(0, object)
    # They lie one after another, each followed by a zero.
    texts = decode(ctypes.string_at(int(views[0, 0]), int(views[-1].sum() - views[0, 0]))).split("\0")
    if len(texts) != len(views):
        texts = [decode(ctypes.string_at(data, size)) for data, size in views.tolist()]
    return np.array(texts, object)


def from_output(library: Library, output: Output) -> NDArray[Any]:
    """Takes over the output's memory."""
    shape = output.shape[: output.rank]
    if output.type == STRING:
        result = _texts(output).reshape(shape)
    elif output.bytes <= ctypes.sizeof(_SmallResult):
        memory: Any = _SmallResult.from_address(output.data)
        result = np.ndarray(shape, dtype_of(output.type), memory).copy()
    else:
        return np.asarray(_Result(library, output)).view(dtype_of(output.type)).reshape(shape)
    library.release(output, 1)
    return result
