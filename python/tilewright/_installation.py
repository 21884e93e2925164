"""Finds the compiler, which this package may or may not have been installed with."""

import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from tilewright._errors import Error

LIBRARY = Path("lib/libtilewright.so")


def _prefixes_of(program: str | None) -> Iterator[Path]:
    """A `tune` program is the compiler's own, a checkout's scripts/tune, or the one that pip made for a wheel."""
    if program is not None:
        root = Path(program).resolve().parent.parent
        yield from (root, root / "build")
        yield from root.glob("lib/python*/site-packages/tilewright/_tool")


def _usual_prefixes() -> Iterator[Path]:
    package = Path(__file__).resolve().parent
    yield package / "_tool"  # A wheel.
    if package.parent.name == "python":
        yield package.parent.parent / "build"  # A checkout.
    yield Path(sys.prefix)  # A conda package.
    for folder in os.get_exec_path():  # Other packages install a `tune` too, so the first may not be ours.
        yield from _prefixes_of(shutil.which("tune", path=folder))


def prefix() -> Path:
    """The folder that holds the compiler's bin/tune, lib/libtilewright.so and lib/tilewright."""
    if sys.platform != "linux":
        raise Error(
            "Tilewright's compiler runs only on Linux, and here this package only runs built libraries\n"
            "fix: build one there, for Windows with `tune build model.onnx -o model.dll`, and open that"
        )
    chosen = os.environ.get("TILEWRIGHT_TUNE")
    for candidate in _prefixes_of(shutil.which(chosen)) if chosen else _usual_prefixes():
        if os.path.isfile(candidate / LIBRARY):  # noqa: PTH113 (Path.is_file raises for a folder that is closed to us.)
            return candidate
    if chosen:
        raise Error(
            f"this needs Tilewright's compiler, which is not at {chosen}\n"
            "fix: unset TILEWRIGHT_TUNE, or set it to the bin/tune of an installation or of a checkout's build/"
        )
    raise Error(
        "this needs Tilewright's compiler, and only tilewright-runtime is installed\n"
        "fix: open a library from `tune build model.onnx -o model.so`, or install the tilewright wheel in its place; "
        "in a checkout, run `scripts/tune --version`"
    )
