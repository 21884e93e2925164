"""Buffers that stay bound to a session from run to run, with the calls of ONNX Runtime's I/O binding."""

import ctypes
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from tilewright._containers import refuse_containers
from tilewright._errors import InputError
from tilewright._library import Input, Library, Output, encode
from tilewright._tensors import ELEMENT_TYPES, code_of, dtype_of, from_output, set_input

if TYPE_CHECKING:
    from tilewright._session import InferenceSession


def _require_cpu(device_type: str) -> None:
    if device_type != "cpu":
        raise InputError(f"the device is {device_type!r}, and only 'cpu' holds tensors")


def _dtype(element_type: Any) -> np.dtype[Any]:
    """From one of NumPy's types, or its number in ONNX."""
    return dtype_of(element_type) if isinstance(element_type, int) else np.dtype(element_type)


def _array_at(address: int, element_type: Any, shape: Sequence[int]) -> NDArray[Any]:
    dtype = _dtype(element_type)
    memory = (ctypes.c_byte * (math.prod(shape) * dtype.itemsize)).from_address(address)
    return np.frombuffer(memoryview(memory), dtype).reshape(shape)


class OrtValue:
    """A tensor that a run can read or write where it lies."""

    def __init__(self, array: NDArray[Any]) -> None:
        self._array = array

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: NDArray[Any], device_type: str = "cpu", device_id: int = 0, vendor_id: int = -1
    ) -> "OrtValue":
        """Shares the array's memory, unless that is not dense and row-major."""
        _require_cpu(device_type)
        return cls(np.require(numpy_obj, requirements=("C", "A")))

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(cls, data: NDArray[Any], onnx_element_type: int) -> "OrtValue":
        """Takes the array's bits for elements of that type, such as bfloat16."""
        dtype = dtype_of(onnx_element_type)
        if dtype.itemsize != data.itemsize:
            raise InputError(f"an array of {data.dtype.name} cannot hold the bits of {dtype.name}")
        return cls.ortvalue_from_numpy(data.view(dtype))

    @classmethod
    def from_dlpack(cls, data: Any) -> "OrtValue":
        return cls.ortvalue_from_numpy(np.from_dlpack(data))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls, shape: Sequence[int], element_type: Any, device_type: str = "cpu", device_id: int = 0, vendor_id: int = -1
    ) -> "OrtValue":
        """Of zeros, which take no memory until they are written."""
        _require_cpu(device_type)
        return cls(np.zeros(shape, _dtype(element_type)))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self._array, dtype) if copy else np.asarray(self._array, dtype)

    def __dlpack__(self, **options: Any) -> Any:
        return self._array.__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._array.__dlpack_device__()

    def numpy(self) -> NDArray[Any]:
        return self._array

    def shape(self) -> list[int]:
        return list(self._array.shape)

    def element_type(self) -> int:
        return code_of(self._array.dtype)

    def data_type(self) -> str:
        return f"tensor({ELEMENT_TYPES[self.element_type()].onnx_name})"

    def data_ptr(self) -> int:
        return self._array.ctypes.data

    def device_name(self) -> str:
        return "cpu"

    def is_tensor(self) -> bool:
        return True

    def is_sparse_tensor(self) -> bool:
        return False

    def is_tensor_sequence(self) -> bool:
        return False

    def has_value(self) -> bool:
        return True

    def tensor_size_in_bytes(self) -> int:
        return self._array.nbytes

    def update_inplace(self, data: "NDArray[Any] | OrtValue") -> None:
        self._array[...] = data


class IOBinding:
    """A cache whose past and present are one buffer is updated in place."""

    def __init__(self, session: "InferenceSession") -> None:
        self._library = session._library
        self._description = session._description
        self._input_types = session._description.input_types
        self._output_types = session._description.output_types
        # The C API's arrays are kept up to date, so that a run does not go over every cache again.
        self._inputs = (Input * len(self._input_types))()
        self._outputs = (Output * len(self._output_types))()
        self.clear_binding_inputs()
        self.clear_binding_outputs()

    def clear_binding_inputs(self) -> None:
        self._input_slots: dict[str, int] = {}
        self._input_owners: dict[str, list[Any]] = {}
        self._input_addresses: dict[str, int] = {}

    def clear_binding_outputs(self) -> None:
        self._output_slots: dict[str, int] = {}
        self._output_addresses: dict[str, int | None] = {}
        self._results: dict[str, OrtValue | None] = {}

    def bind_cpu_input(self, name: str, arr_on_cpu: Any) -> None:
        refuse_containers([name], self._description.input_containers)
        owners: list[Any] = []
        slot = self._input_slots.get(name, len(self._input_slots))
        set_input(self._inputs, slot, name, self._input_types, arr_on_cpu, owners)
        self._input_slots[name] = slot
        self._input_owners[name] = owners
        self._input_addresses[name] = self._inputs[slot].data

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self.bind_cpu_input(name, ortvalue.numpy())

    def bind_input(
        self, name: str, device_type: str, device_id: int, element_type: Any, shape: Sequence[int], buffer_ptr: int
    ) -> None:
        _require_cpu(device_type)
        self.bind_cpu_input(name, _array_at(buffer_ptr, element_type, shape))

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """With no buffer, each run allocates a result."""
        _require_cpu(device_type)
        if buffer_ptr is None:
            self._bind_output(name, None)
        elif element_type is None or shape is None:
            raise InputError(f"output '{name}': a buffer needs its element_type and its shape")
        else:
            self._bind_output(name, OrtValue(_array_at(buffer_ptr, element_type, shape)))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._bind_output(name, ortvalue)

    def synchronize_inputs(self) -> None:
        """A CPU has nothing to wait for."""

    def synchronize_outputs(self) -> None:
        """A CPU has nothing to wait for."""

    def get_outputs(self) -> list[OrtValue]:
        """In the order in which they were first bound."""
        results = [result for result in self._results.values() if result is not None]
        if len(results) < len(self._results):
            raise InputError("there are no results yet; call run_with_iobinding first")
        return results

    def copy_outputs_to_cpu(self) -> list[NDArray[Any]]:
        return [result.numpy().copy() for result in self.get_outputs()]

    def _bind_output(self, name: str, value: OrtValue | None) -> None:
        if name not in self._output_types:
            raise InputError(f"the model has no output {name!r}; it has {', '.join(map(repr, self._output_types))}")
        refuse_containers([name], self._description.output_containers)
        bound = Output(encode(name))
        if value is not None:
            array, expected = value.numpy(), dtype_of(self._output_types[name])
            if array.dtype != expected:
                raise InputError(f"the buffer of output '{name}' is {array.dtype.name}, but the model gives {expected}")
            if not array.flags.writeable:
                raise InputError(f"the buffer of output '{name}' is read-only")
            bound.data, bound.capacity = array.ctypes.data, array.nbytes
        self._outputs[self._output_slots.setdefault(name, len(self._output_slots))] = bound
        self._output_addresses[name] = bound.data
        self._results[name] = value

    def _run(self, library: Library, session: ctypes.c_void_p) -> None:
        if library is not self._library:
            raise InputError("this binding belongs to another session")
        count = len(self._output_slots)
        if count == 0:
            raise InputError("no output is bound; call bind_output first")
        library.check(library.run(session, self._inputs, len(self._input_slots), self._outputs, count))
        caches = set(self._input_addresses.values())  # The library has checked the shapes of those.
        try:
            for name, address in self._output_addresses.items():
                if address is None or address not in caches:
                    self._take_result(name, is_allocated=address is None)
        finally:
            library.release(self._outputs, count)

    def _take_result(self, name: str, *, is_allocated: bool) -> None:
        slot = self._output_slots[name]
        output, buffer = self._outputs[slot], self._results[name]
        if is_allocated or buffer is None:
            self._results[name] = OrtValue(from_output(self._library, output))
            self._outputs[slot] = Output(encode(name))
        elif (shape := output.shape[: output.rank]) != buffer.shape():
            raise InputError(f"output '{name}' has the shape {shape}, but its buffer has {buffer.shape()}")
