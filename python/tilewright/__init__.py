"""Compiles, tunes and runs ONNX models. Code for ONNX Runtime works with `import tilewright as ort`."""

from tilewright import capi
from tilewright._binding import IOBinding, OrtValue
from tilewright._compiler import build, tune
from tilewright._description import ModelMetadata, NodeArg
from tilewright._environment import (
    disable_telemetry_events,
    enable_telemetry_events,
    get_all_providers,
    get_available_providers,
    get_device,
    preload_dlls,
    set_default_logger_severity,
    set_default_logger_verbosity,
    set_seed,
)
from tilewright._errors import Error, InputError
from tilewright._session import InferenceSession
from tilewright._session_options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
)

__all__ = [
    "Error",
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "InputError",
    "ModelMetadata",
    "NodeArg",
    "OrtValue",
    "RunOptions",
    "SessionOptions",
    "build",
    "capi",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_device",
    "preload_dlls",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_seed",
    "tune",
]
__version__ = "0.1.0"
