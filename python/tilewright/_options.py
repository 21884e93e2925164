"""The options of whatever compiles, and their form in the compiler's C API."""

import operator
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypedDict

from tilewright._c_compiler import CompilerOptions, c_text, c_texts, on_text
from tilewright._errors import InputError

StrPath = str | os.PathLike[str]
Shapes = str | Mapping[str, Sequence[int]]
Sizes = str | Mapping[str, int]

_DEFAULT_LOG = "tuning.db"
# What messages call an option or an action in C++, and here.
_WORDING = {
    "log": "db",
    "dims": "dim",
    "opt_dims": "opt_dim",
    "workers": "worker",
    "worker_copies": "workers",
    "budget.limit": "max_error",
    "budget.metric": "metric",
    "budget.command": "metric_command",
    "tune()": "tilewright.tune()",
    "build()": "tilewright.build()",
    "inspect()": "`tune db explain`",
    "verify()": "`tune verify`",
    "Tilewright's target command": "`tune target`",
    "Tilewright's export command": "`tune db export`",
    "Tilewright's import command": "`tune db import`",
}


class ModelOptions(TypedDict, total=False):
    """Each is the command-line option of the same name."""

    db: StrPath
    target: StrPath | Sequence[StrPath]
    host: StrPath
    driver: StrPath
    input_shapes: Shapes
    dim: Sizes
    opt_shapes: Shapes | Sequence[Shapes]
    opt_dim: Sizes
    inputs: StrPath
    freeze_initializers: bool
    exact: bool
    max_error: float
    metric: Literal["rel-l2", "cosine", "top1"]
    metric_command: str
    calibrate: StrPath
    scales: StrPath


def whole_number(option: str, value: Any, least: int, most: int = 2**31 - 1) -> int:
    """Provider options are text, and ctypes would wrap a number that is too large."""
    try:
        number = int(value) if isinstance(value, str) else operator.index(value)
    except (TypeError, ValueError):
        number = least - 1
    if not least <= number <= most:
        raise InputError(f"{option}: {value!r} is not a whole number from {least} to {most}")
    return number


def switch(option: str, value: Any) -> bool:
    if isinstance(value, str) and value.lower() not in ("0", "1", "false", "true"):
        raise InputError(f"{option}: {value!r} is neither true nor false")
    return value.lower() in ("1", "true") if isinstance(value, str) else bool(value)


def _error_limit(value: Any) -> float:
    try:
        return float(value) or sys.float_info.min  # In C, zero stands for no budget.
    except (TypeError, ValueError):
        raise InputError(f"max_error: {value!r} is not a number") from None


def _shapes_text(shapes: Shapes) -> str:
    if isinstance(shapes, str):
        return shapes
    return " ".join(f"{name}:[{','.join(map(str, shape))}]" for name, shape in shapes.items())


def sizes_text(sizes: Sizes) -> str:
    return sizes if isinstance(sizes, str) else ",".join(f"{name}={size}" for name, size in sizes.items())


def _field(option: str, value: Any) -> tuple[str, Any]:
    match option:
        case "db":
            return "log", c_text(value)
        case "target" if isinstance(value, list | tuple):
            return option, c_text(",".join(map(os.fspath, value)))
        case "target" | "host" | "driver" | "inputs" | "calibrate" | "scales" | "metric" | "metric_command":
            return option, c_text(value)
        case "input_shapes":
            return option, c_text(_shapes_text(value))
        case "opt_shapes":
            return option, c_texts(map(_shapes_text, [value] if isinstance(value, str | Mapping) else value))
        case "dim" | "opt_dim":
            return option + "s", c_text(sizes_text(value) or None)
        case "freeze_initializers" | "exact":
            return option, switch(option, value)
        case "max_error":
            return option, _error_limit(value)
        case "threads":
            return option, whole_number(option, value, 1)
        case "seed":
            return option, whole_number(option, value, 0, 2**63 - 1)
        case "worker":
            return "workers", c_texts([value] if isinstance(value, str) else value)
        case "workers":
            return "worker_copies", whole_number(option, value, 1)
    raise InputError(f"there is no option {option!r}; there are threads, {', '.join(ModelOptions.__annotations__)}")


def compiler_options(options: Mapping[str, Any], on_note: Callable[[str], object]) -> CompilerOptions:
    fields = dict(_field(option, value) for option, value in options.items() if value is not None)
    fields.setdefault("log", c_text(_DEFAULT_LOG))
    wording = c_texts(word for pair in _WORDING.items() for word in pair)
    return CompilerOptions(on_note=on_text(on_note), wording=wording, **fields)


def missing_log_note(options: Mapping[str, Any]) -> str | None:
    log = options.get("db")
    if not log or os.fspath(log) == _DEFAULT_LOG or Path(log).exists():
        return None
    return f"the log '{log}' does not exist, so nothing is tuned"
