"""The compiler's C API, through ctypes. The structures mirror include/tilewright/c_compiler.h."""

import ctypes
import functools
import json
import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future, wait
from ctypes import CFUNCTYPE, POINTER, byref, c_char_p, c_double, c_int, c_int64, c_size_t, c_uint64, c_void_p
from pathlib import Path
from typing import Any, Self, TypeVar

from tilewright import _installation
from tilewright._errors import Error, InputError
from tilewright._library import decode

_T = TypeVar("_T")
_BAD_INPUT = 2
_INTERNAL_ERROR = 3

OnText = CFUNCTYPE(None, c_void_p, c_char_p)
OnTrial = CFUNCTYPE(c_int, c_void_p, c_int64, c_double)
_OnDimension = CFUNCTYPE(None, c_void_p, c_char_p, c_char_p)


class _Options(ctypes.Structure):
    def __init__(self, **fields: Any) -> None:
        super().__init__(ctypes.sizeof(self), **{name: value for name, value in fields.items() if value is not None})


class CompilerOptions(_Options):
    _fields_ = (
        ("size", c_size_t),
        ("log", c_char_p),
        ("target", c_char_p),
        ("threads", c_int),
        ("input_shapes", c_char_p),
        ("dims", c_char_p),
        ("opt_shapes", POINTER(c_char_p)),
        ("inputs", c_char_p),
        ("freeze_initializers", c_int),
        ("exact", c_int),
        ("workers", POINTER(c_char_p)),
        ("calibrate", c_char_p),
        ("scales", c_char_p),
        ("seed", c_uint64),
        ("on_note", OnText),
        ("context", c_void_p),
        ("max_error", c_double),
        ("metric", c_char_p),
        ("metric_command", c_char_p),
        ("opt_dims", c_char_p),
        ("worker_copies", c_int),
        ("wording", POINTER(c_char_p)),
        ("host", c_char_p),
        ("driver", c_char_p),
    )


class BuildOptions(_Options):
    _fields_ = (
        ("size", c_size_t),
        ("name", c_char_p),
        ("dump", c_char_p),
        ("require_tuned", c_int),
        ("guard_files", c_int),
    )


class TuneOptions(_Options):
    _fields_ = (
        ("size", c_size_t),
        ("trials", c_int64),
        ("seconds", c_double),
        ("on_trial", OnTrial),
        ("context", c_void_p),
        ("no_trials", c_int),
        ("time_budget", c_char_p),
        ("on_stage", OnText),
        ("library", c_char_p),
        ("build", POINTER(BuildOptions)),
    )


class CacheOptions(_Options):
    _fields_ = (
        ("size", c_size_t),
        ("folder", c_char_p),
        ("most_bytes", c_int64),
        ("require_tuned", c_int),
        ("on_warning", OnText),
    )


def c_text(text: str | os.PathLike[str] | None) -> bytes | None:
    encoded = None if text is None else os.fsencode(text)
    if encoded is not None and b"\0" in encoded:
        raise InputError(f"{text!r} holds a null character")
    return encoded


def c_texts(texts: Iterable[str]) -> ctypes.Array[c_char_p]:
    encoded = [*map(c_text, texts), None]
    return (c_char_p * len(encoded))(*encoded)


def on_text(listener: Callable[[str], object]) -> Any:
    return OnText(lambda _context, text: listener(text.decode(errors="replace")))


@functools.cache
def load_api(prefix: Path) -> ctypes.CDLL:
    path = prefix / _installation.LIBRARY
    api = ctypes.CDLL(os.fspath(path))
    if not hasattr(api, "tilewright_compiler_summary"):
        raise Error(f"{path}: this compiler is older than the Python package\nfix: update it")
    api.tilewright_compiler_last_error.restype = api.tilewright_compiler_summary.restype = c_char_p
    return api


class Compiler:
    """Of a model's file or its bytes, whose external weights are in `weights_folder`."""

    def __init__(self, model: Path | bytes, options: CompilerOptions, weights_folder: str | None = None) -> None:
        self._api = api = load_api(_installation.prefix())
        self._options = options  # The compiler calls its callbacks.
        self._handle = c_void_p()
        if isinstance(model, bytes):
            source = (model, c_size_t(len(model)), c_text(weights_folder))
            self._check(api.tilewright_compiler_open_bytes(*source, byref(options), byref(self._handle)))
        else:
            self._check(api.tilewright_compiler_open(c_text(model), byref(options), byref(self._handle)))
        self._is_busy = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        """Frees the model and ends the workers, unless a second Ctrl-C has left a call running."""
        if not self._is_busy:
            self._api.tilewright_compiler_close(self._handle)

    def open_dims(self) -> list[tuple[str, str]]:
        """The name and the denotation of each dimension that the inputs leave open."""
        found: list[tuple[str, str]] = []
        visit = _OnDimension(lambda _context, name, denotation: found.append((decode(name), decode(denotation))))
        self._call(self._api.tilewright_compiler_open_dims, visit, None)
        return found

    def tune(self, options: TuneOptions) -> dict[str, Any]:
        self._call(self._api.tilewright_compiler_tune, byref(options), None)
        return self._summary()

    def build(self, path: str | os.PathLike[str], options: BuildOptions) -> dict[str, Any]:
        self._call(self._api.tilewright_compiler_build, c_text(path), byref(options))
        return self._summary()

    def with_cached_build(self, use: Callable[[Path], _T], options: CacheOptions) -> _T:
        """The file lasts only until `use` returns."""
        outcome: Future[_T] = Future()
        load = OnText(lambda _context, path: _settle(outcome, lambda: use(Path(os.fsdecode(path)))))
        self._call(self._api.tilewright_compiler_with_cached_build, byref(options), load, None)
        return outcome.result()

    def _summary(self) -> dict[str, Any]:
        return dict(json.loads(self._api.tilewright_compiler_summary(self._handle)))

    def _check(self, status: int) -> None:
        if status == 0:
            return
        cause = self._api.tilewright_compiler_last_error().decode(errors="replace")
        if status == _INTERNAL_ERROR:
            cause += "\nThis is a bug in Tilewright. Please report it with the call and the model."
        raise (InputError if status == _BAD_INPUT else Error)(cause)

    def _call(self, function: Any, *arguments: Any) -> None:
        """On a thread of its own, since Python acts on Ctrl-C only while its main thread is outside of C."""
        outcome: Future[None] = Future()
        job = (outcome, lambda: self._check(function(self._handle, *arguments)))
        self._is_busy = True
        try:
            threading.Thread(target=_settle, args=job, name="tilewright-compiler").start()
            wait([outcome])
        except BaseException:
            self._api.tilewright_compiler_interrupt(self._handle)
            if not outcome.cancel():
                wait([outcome])
            raise
        finally:
            self._is_busy = outcome.running()
        outcome.result()


def _settle(outcome: Future[_T], work: Callable[[], _T]) -> None:
    """An exception can cross neither a thread nor C."""
    if outcome.set_running_or_notify_cancel():
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)
