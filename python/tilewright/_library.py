"""The C API of a built library, through ctypes. The structures mirror src/runtime/core/c_types.h."""

import ctypes
import os
import weakref
from collections.abc import Callable
from ctypes import POINTER, c_char_p, c_int, c_int32, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any

from tilewright._errors import Error, InputError
from tilewright._loader import free, load, unload

_ERRORS: dict[int, type[Exception]] = {1: InputError, 2: MemoryError}


class Input(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("type", c_int32),
        ("rank", c_int32),
        ("shape", POINTER(c_int64)),
        ("data", c_void_p),
    )


class Output(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("data", c_void_p),
        ("capacity", c_size_t),
        ("type", c_int32),
        ("rank", c_int32),
        ("shape", POINTER(c_int64)),
        ("bytes", c_size_t),
        ("allocation", c_void_p),
    )


class TensorInfo(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("type", c_int32),
        ("rank", c_int32),
        ("shape", POINTER(c_int64)),
        ("dim_names", POINTER(c_char_p)),
        ("is_optional", c_int32),
    )


class Metadata(ctypes.Structure):
    _fields_ = (("key", c_char_p), ("value", c_char_p))


class ModelInfo(ctypes.Structure):
    """Only as far as Python reads it."""

    _fields_ = (
        ("api_version", c_int32),
        ("name", c_char_p),
        ("model_hash", c_char_p),
        ("target", c_char_p),
        ("tool_version", c_char_p),
        ("input_count", c_size_t),
        ("inputs", POINTER(TensorInfo)),
        ("output_count", c_size_t),
        ("outputs", POINTER(TensorInfo)),
        ("metadata_count", c_size_t),
        ("metadata", POINTER(Metadata)),
    )


def encode(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def decode(text: bytes) -> str:
    return text.decode(errors="surrogateescape")


def when_collected(owner: object, cleanup: Callable[..., object], *arguments: object) -> None:
    """But not at exit, when a daemon thread may still be in the library."""
    finalizer: Any = weakref.finalize(owner, cleanup, *arguments)
    finalizer.atexit = False


def _load_driver(path: Path) -> int | None:
    """Its `tilewright_driver`. It is never unloaded, since a call that has timed out may still be running."""
    try:
        get_driver = ctypes.CDLL(str(path.absolute())).tilewright_get_driver
    except OSError as error:
        raise InputError(f"driver: cannot load {error}") from None
    except AttributeError:
        raise InputError(f"driver: '{path}' does not export tilewright_get_driver") from None
    get_driver.restype = c_void_p
    driver: int | None = get_driver()
    return driver


class Library:
    """Stays loaded for as long as a session refers to it."""

    def __init__(self, path: Path) -> None:
        handle, prefix = load(path)
        when_collected(self, unload, handle._handle)

        def function(name: str, result: Any, *parameters: Any) -> Any:
            return ctypes.CFUNCTYPE(result, *parameters)((f"{decode(prefix)}_{name}", handle))

        self._function = function
        self.run = function("run", c_int, c_void_p, POINTER(Input), c_size_t, POINTER(Output), c_size_t)
        self.release = function("release", None, POINTER(Output), c_size_t)
        # Without the checks of their arguments, which take longer than a small model. These need ctypes' own values.
        self.bare_run = function("run", c_int)
        self.bare_release = function("release", None)
        self.bare_run.argtypes = self.bare_release.argtypes = None
        self.destroy = function("destroy", None, c_void_p)
        self._last_error = function("last_error", c_char_p)
        self.info: ModelInfo = function("info", POINTER(ModelInfo))().contents

    def create(self, threads: int, driver: str | os.PathLike[str] | None = None) -> c_void_p:
        """A session. `driver` is the path of a shared library, which takes the place of the accelerator's emulator."""
        session = c_void_p()
        if driver is None:
            self.check(self._function("create", c_int, c_int, POINTER(c_void_p))(threads, session))
            return session
        try:
            create = self._function("create_with_driver", c_int, c_int, c_void_p, POINTER(c_void_p))
        except AttributeError:
            raise InputError("driver: the library is too old to take one\nfix: build it again") from None
        self.check(create(threads, _load_driver(Path(driver)), session))
        return session

    def check(self, status: int) -> None:
        if status != 0:
            raise _ERRORS.get(status, Error)(self._last_error().decode(errors="replace"))


def release_when_collected(owner: object, library: Library, output: Output) -> None:
    """A result does not keep its library loaded, since the file may be overwritten once its sessions are gone."""
    when_collected(owner, _release, weakref.ref(library), Output.from_buffer_copy(output))


def _release(library: weakref.ref[Library], output: Output) -> None:
    if loaded := library():
        loaded.release(output, 1)  # Which keeps the memory for a later run.
    else:
        free(output.allocation)
