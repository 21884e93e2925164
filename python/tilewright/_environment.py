"""ONNX Runtime's calls about the process as a whole."""

import sys
import warnings
from pathlib import Path

from tilewright._errors import InputError

CPU_PROVIDER = "CPUExecutionProvider"
OWN_PROVIDER = "TilewrightExecutionProvider"

_INFO, _WARNING = 1, 2
_default_severity = _WARNING


def get_available_providers() -> list[str]:
    """Both names stand for Tilewright. The first takes its options."""
    return [OWN_PROVIDER, CPU_PROVIDER]


get_all_providers = get_available_providers


def get_device() -> str:
    return "CPU"


def set_default_logger_severity(severity: int) -> None:
    """0 and 1 show the compiler's notes, and 3 and 4 hide its warnings."""
    global _default_severity
    if severity not in range(5):
        raise InputError(f"the severity is {severity!r}; it runs from 0 (verbose) to 4 (fatal)")
    _default_severity = severity


def set_default_logger_verbosity(verbosity: int) -> None:
    """There is nothing to say beyond the notes."""


def disable_telemetry_events() -> None:
    """Tilewright has no telemetry."""


enable_telemetry_events = disable_telemetry_events


def preload_dlls(cuda: bool = True, cudnn: bool = True, msvc: bool = True, directory: str | None = None) -> None:
    """Tilewright needs none of these libraries."""


def set_seed(seed: int) -> None:
    warn("set_seed has no effect; to repeat a model's random numbers, give its random operators a `seed` attribute")


def warn(text: str) -> None:
    """Names the caller's line, however deep in this package the trouble was found."""
    level, frame, package = 1, sys._getframe(), Path(__file__).parent
    while frame.f_back is not None and Path(frame.f_code.co_filename).parent == package:
        level, frame = level + 1, frame.f_back
    warnings.warn(text, stacklevel=level)


class Logger:
    """Of one session. A negative severity stands for the default."""

    def __init__(self, severity: int) -> None:
        self._severity = severity if severity >= 0 else _default_severity

    def note(self, text: str) -> None:
        if self._severity <= _INFO:
            print(f"note: {text}", file=sys.stderr)

    def warn(self, text: str) -> None:
        if self._severity <= _WARNING:
            warn(text)
