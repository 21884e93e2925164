"""A small model runs in less time than Python takes to describe its tensors. So a call that repeats keeps those."""

import ctypes
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilewright._library import Input, Library, Output, encode
from tilewright._tensors import ELEMENT_TYPES, STRING, code_of

# Copying up to this much is quicker than describing it.
_MOST_BYTES = 8 << 10


class PreparedCall:
    """Copies the inputs into buffers that the library has been told of, and the results out of such."""

    def __init__(
        self,
        library: Library,
        session: ctypes.c_void_p,
        feed: Mapping[str, NDArray[Any]],
        names: list[str] | None,
        results: list[NDArray[Any]],
    ) -> None:
        self._names = names
        self._feed = [(name, array.copy(), array.shape, array.dtype) for name, array in feed.items()]
        self._inputs = (Input * len(feed))()
        for slot, (name, buffer, shape, dtype) in enumerate(self._feed):
            extents = (ctypes.c_int64 * len(shape))(*shape)
            self._inputs[slot] = Input(encode(name), code_of(dtype), len(shape), extents, buffer.ctypes.data)
        self._outputs = (Output * len(results))()
        self._results = [(self._outputs[slot], x.copy(), list(x.shape)) for slot, x in enumerate(results)]
        for slot, (_, buffer, _) in enumerate(self._results):
            self._outputs[slot] = Output(encode(names[slot]) if names else None, buffer.ctypes.data, buffer.nbytes)
        count = ctypes.c_size_t(len(results))
        self._run = partial(library.bare_run, session, self._inputs, ctypes.c_size_t(len(feed)), self._outputs, count)
        self._release = partial(library.bare_release, self._outputs, count)

    def take(self, names: Sequence[str] | None, feed: Mapping[str, Any]) -> bool:
        """Whether this is the same call."""
        if (list(names) if names else None) != self._names or len(feed) != len(self._feed):
            return False
        for name, buffer, shape, dtype in self._feed:
            value = feed.get(name)
            if type(value) is not np.ndarray or value.shape != shape or value.dtype != dtype:
                return False
            buffer[...] = value
        return True

    def run(self) -> list[NDArray[Any]] | None:
        """None if the run fails, or if a result has another shape this time."""
        if self._run() != 0:
            return None
        results = []
        for output, buffer, shape in self._results:
            if output.shape[: output.rank] == shape:
                results.append(buffer.copy())
        self._release()
        return results if len(results) == len(self._results) else None


class Repeats:
    """Prepares a call once it has come twice in a row."""

    def __init__(self, library: Library, session: ctypes.c_void_p, input_types: Mapping[str, int]) -> None:
        self._library = library
        self._session = session
        self._idle: list[PreparedCall] = []  # A thread takes one out while it uses it.
        self._last: object = None
        # Strings and the types that NumPy lacks need more than a copy.
        self._is_worthwhile = all(code != STRING and not ELEMENT_TYPES[code].bits for code in input_types.values())

    def run(self, names: Sequence[str] | None, feed: Mapping[str, Any]) -> list[NDArray[Any]] | None:
        """None if the call has to be made in the usual way."""
        try:
            call = self._idle.pop()
        except IndexError:
            return None
        if not call.take(names, feed):
            return None
        results = call.run()
        if results is None:
            self._is_worthwhile = False  # Its shapes may depend on the data.
        else:
            self._idle.append(call)
        return results

    def note(self, names: list[str] | None, feed: Mapping[str, Any], results: list[NDArray[Any]]) -> None:
        """Of a call that was made in the usual way."""
        arrays = [*feed.values(), *results]
        if not self._is_worthwhile or not _are_small(arrays):
            return
        shapes = [array.shape for array in arrays]
        if shapes == self._last:
            self._idle.append(PreparedCall(self._library, self._session, feed, names, results))
        self._last = shapes


def _are_small(arrays: Sequence[Any]) -> bool:
    """And plain numbers in this machine's byte order."""
    return all(
        type(x) is np.ndarray and 0 < x.nbytes <= _MOST_BYTES and x.dtype.kind in "biuf" and x.dtype.isnative
        for x in arrays
    )
