"""Tuning and building, by way of the `tune` program."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypedDict, Unpack

from tilewright._errors import Error, InputError

StrPath = str | os.PathLike[str]
Shapes = str | Mapping[str, Sequence[int]]


class ModelOptions(TypedDict, total=False):
    """Each is the command-line option of the same name."""

    db: StrPath
    target: StrPath
    input_shapes: Shapes
    dim: Mapping[str, int]
    opt_shapes: Shapes | Sequence[Shapes]
    opt_dim: Mapping[str, int]
    inputs: StrPath
    freeze_initializers: bool
    exact: bool
    max_error: float
    metric: Literal["rel-l2", "cosine", "top1"]
    metric_command: str
    calibrate: StrPath


def _is_ours(program: str | None) -> bool:
    """Other packages install a `tune` too."""
    if program is None:
        return False
    return subprocess.run([program, "--version"], capture_output=True, check=False).stdout.startswith(b"tilewright")


def _find_tool() -> str:
    if chosen := os.environ.get("TILEWRIGHT_TUNE"):
        candidates = [chosen]
    else:
        checkout = Path(__file__).resolve().parents[2]
        candidates = [str(checkout / "build/bin/tune"), str(Path(sys.prefix, "bin/tune")), "tune"]
    for candidate in candidates:
        if _is_ours(shutil.which(candidate)):
            return candidate
    raise Error(
        f"this needs Tilewright's `tune` program, which is not at {' or '.join(candidates)}\n"
        "fix: run `scripts/tune --version` in a checkout, and set TILEWRIGHT_TUNE to its build/bin/tune"
    )


def _shapes_text(shapes: Shapes) -> str:
    if isinstance(shapes, str):
        return shapes
    return " ".join(f"{name}:[{','.join(map(str, shape))}]" for name, shape in shapes.items())


def _flags(option: str, value: Any) -> list[str]:
    flag = "--" + option.replace("_", "-")
    if value is None or isinstance(value, bool):
        return [flag] if value else []
    if option.endswith("dim"):
        return [f"{flag}={name}={size}" for name, size in value.items()]
    if option == "worker":
        return [f"{flag}={command}" for command in ([value] if isinstance(value, str) else value)]
    if option.endswith("shapes"):
        return [f"{flag}={_shapes_text(shapes)}" for shapes in ([value] if isinstance(value, str | Mapping) else value)]
    return [f"{flag}={os.fspath(value) if isinstance(value, os.PathLike) else value}"]


def _run_tool(command: list[str], model: StrPath, options: Mapping[str, Any], quiet: bool) -> dict[str, Any]:
    # An absolute path can be taken for neither an option nor a command.
    words = [_find_tool(), *command, str(Path(model).absolute()), "--json"]
    words += [flag for option, value in options.items() for flag in _flags(option, value)]
    messages = []
    with tempfile.TemporaryFile() as printed:
        with subprocess.Popen(words, stdout=printed, stderr=subprocess.PIPE, text=True, errors="replace") as process:
            try:
                for line in process.stderr or ():
                    messages.append(line)
                    if not quiet:
                        sys.stderr.write(line)
            except BaseException:
                process.terminate()
                raise
        if process.returncode != 0:
            said = "".join(messages)
            cause = said.partition("error: ")[2].strip() or f"`tune` ended with status {process.returncode}\n{said}"
            raise (InputError if process.returncode == 2 else Error)(cause)
        printed.seek(0)
        return dict(json.load(printed))


def tune(
    model: StrPath,
    output: StrPath | None = None,
    *,
    trials: int | None = None,
    time_budget: str | float | None = None,
    threads: int | None = None,
    seed: int | None = None,
    name: str | None = None,
    worker: str | Sequence[str] | None = None,
    workers: int | None = None,
    quiet: bool = False,
    **options: Unpack[ModelOptions],
) -> dict[str, Any]:
    """Searches and logs, and with `output` also builds. Returns what `tune MODEL --json` prints.

    `time_budget` is in seconds, or text such as "10m".
    """
    budget = f"{time_budget}s" if isinstance(time_budget, int | float) else time_budget
    own = {"output": output, "trials": trials, "time_budget": budget, "threads": threads, "seed": seed, "name": name}
    return _run_tool([], model, {**own, "worker": worker, "workers": workers, **options}, quiet)


def build(
    model: StrPath,
    output: StrPath,
    *,
    threads: int | None = None,
    name: str | None = None,
    require_tuned: bool = False,
    quiet: bool = False,
    **options: Unpack[ModelOptions],
) -> dict[str, Any]:
    """Builds a library and its header from the log. Returns what `tune build --json` prints."""
    own = {"output": output, "threads": threads, "name": name, "require_tuned": require_tuned}
    return _run_tool(["build"], model, {**own, **options}, quiet)
