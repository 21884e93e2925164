"""From what a session is given to a loaded library: the file itself, or a model's build in the cache."""

import ctypes
import os
import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from tilewright._c_compiler import CacheOptions, Compiler, on_text
from tilewright._child import call_in_child, is_child_needed
from tilewright._environment import Logger, warn
from tilewright._errors import InputError, NoSuchFile
from tilewright._library import Library
from tilewright._options import compiler_options, missing_log_note, sizes_text, switch
from tilewright._session_options import WEIGHTS_FOLDER_KEY, SessionOptions

_T = TypeVar("_T")
_CLOSE_ON_EXEC = 1


def _is_library(path: Path) -> bool:
    """A model's file may have any name, as in a cache of downloads."""
    if not path.exists():
        raise NoSuchFile(f"{path}: there is no such file")
    if path.suffix.lower() in (".so", ".dll", ".a"):
        return True
    if path.suffix.lower() == ".onnx" or not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(4).startswith((b"\x7fELF", b"MZ"))


@dataclass(frozen=True)
class _Build:
    model: Path | bytes
    options: dict[str, Any]
    sizes_by_name: dict[str, int]
    sizes_by_denotation: dict[str, int]
    weights_folder: str | None
    logger: Logger

    def load(self) -> Library:
        if note := missing_log_note(self.options):
            self.logger.warn(note)
        if is_child_needed():
            # Through the C library, since conda's builds of Python lack os.memfd_create.
            with os.fdopen(ctypes.CDLL(None).memfd_create(b"tilewright", _CLOSE_ON_EXEC), "wb") as copy:
                path = Path(f"/proc/self/fd/{copy.fileno()}")
                job = partial(self._with_cached_build, partial(shutil.copyfile, dst=path))
                _, warnings = call_in_child(job, [copy.fileno()])
                library = Library(path)
        else:
            library, warnings = self._with_cached_build(Library)
        for warning in warnings:
            self.logger.warn(warning)
        return library

    def _with_cached_build(self, use: Callable[[Path], _T]) -> tuple[_T, list[str]]:
        """Also returns the warnings, since a filter may make exceptions of them, which cannot cross the compiler."""
        options = dict(self.options)
        options["dim"] = ",".join(filter(None, map(sizes_text, (options.get("dim") or {}, self._overridden_sizes()))))
        require_tuned = switch("require_tuned", options.pop("require_tuned", False))
        warnings: list[str] = []
        cache = CacheOptions(require_tuned=require_tuned, on_warning=on_text(warnings.append))
        with Compiler(self.model, compiler_options(options, self.logger.note), self.weights_folder) as compiler:
            return compiler.with_cached_build(use, cache), warnings

    def _overridden_sizes(self) -> dict[str, int]:
        """As in ONNX Runtime, an override of a dimension that the model lacks is no mistake."""
        if not self.sizes_by_name and not self.sizes_by_denotation:
            return {}
        with Compiler(self.model, compiler_options({}, self.logger.note)) as compiler:
            open_dims = compiler.open_dims()
        sizes: dict[str, int] = {}
        for name, denotation in open_dims:
            for size in (self.sizes_by_name.get(name), self.sizes_by_denotation.get(denotation.lower())):
                if size is not None and sizes.setdefault(name, size) != size:
                    raise InputError(f"the dimension '{name}' is overridden with both {sizes[name]} and {size}")
        return sizes


def open_library(
    source: Path | bytes, session_options: SessionOptions, threads: int, options: Mapping[str, Any]
) -> Library:
    session_options._warn_of_unheeded()
    overrides = (session_options._sizes_by_name, session_options._sizes_by_denotation)
    if isinstance(source, bytes) or not _is_library(source):
        weights_folder = session_options._entries.get(WEIGHTS_FOLDER_KEY)
        logger = Logger(session_options.log_severity_level)
        return _Build(source, {**options, "threads": threads or None}, *overrides, weights_folder, logger).load()
    if of_builds := [option for option in options if option != "driver"]:
        raise InputError(f"{source}: {', '.join(of_builds)} cannot change a library that is built")
    if any(overrides):
        warn(f"{source}: overrides of free dimensions cannot change a library that is built")
    return Library(source)
