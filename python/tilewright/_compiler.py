"""Tuning and building."""

import ctypes
import math
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Unpack

from tilewright._c_compiler import BuildOptions, Compiler, OnTrial, TuneOptions, c_text, on_text
from tilewright._child import in_child_if_needed
from tilewright._options import ModelOptions, StrPath, compiler_options, missing_log_note, whole_number

_SECONDS_BETWEEN_LINES = 10


class _Progress:
    """Shows a run on standard error."""

    def __init__(self, quiet: bool, trial_limit: int | None = None) -> None:
        self._quiet = quiet
        self._trial_limit = trial_limit
        self._shown_at = -math.inf

    def line(self, text: str) -> None:
        if not self._quiet:
            print(text, file=sys.stderr)

    def note(self, text: str) -> None:
        self.line(f"note: {text}")

    def trial(self, _context: object, trials: int, seconds_left: float) -> int:
        if trials == self._trial_limit or time.monotonic() - self._shown_at >= _SECONDS_BETWEEN_LINES:
            self._shown_at = time.monotonic()
            limit = f"/{self._trial_limit}" if self._trial_limit else ""
            self.line(f"{trials}{limit} trials, {seconds_left:.0f} s left")
        return 0


def _source(model: StrPath | bytes) -> Path | bytes:
    return model if isinstance(model, bytes) else Path(model)


@in_child_if_needed
def tune(
    model: StrPath | bytes,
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
    progress = _Progress(quiet, trials)
    limit = None if trials is None else whole_number("trials", trials, 0)
    tuning = TuneOptions(
        trials=limit,
        no_trials=limit == 0,
        time_budget=c_text(time_budget if isinstance(time_budget, str | None) else f"{time_budget}s"),
        on_trial=OnTrial(progress.trial),
        on_stage=on_text(progress.line),
        library=c_text(output),
        build=ctypes.pointer(BuildOptions(name=c_text(name), guard_files=True)),
    )
    # The library is for the target that has just been tuned, whatever else the log holds.
    own = {
        "target": options.get("target") or "host",
        "threads": threads,
        "seed": seed,
        "worker": worker,
        "workers": workers,
    }
    with Compiler(_source(model), compiler_options({**options, **own}, progress.note)) as compiler:
        return compiler.tune(tuning)


@in_child_if_needed
def build(
    model: StrPath | bytes,
    output: StrPath,
    *,
    threads: int | None = None,
    name: str | None = None,
    require_tuned: bool = False,
    quiet: bool = False,
    **options: Unpack[ModelOptions],
) -> dict[str, Any]:
    """Builds a library and its header from the log. Returns what `tune build --json` prints."""
    progress = _Progress(quiet)
    if note := missing_log_note(options):
        progress.note(note)
    with Compiler(_source(model), compiler_options({**options, "threads": threads}, progress.note)) as compiler:
        return compiler.build(output, BuildOptions(name=c_text(name), require_tuned=require_tuned, guard_files=True))
