"""Runs ONNX models that Tilewright has compiled, and drives its tuner."""

from tilewright._binding import IOBinding, OrtValue
from tilewright._compiler import build, tune
from tilewright._errors import Error, InputError
from tilewright._session import InferenceSession, ModelMetadata, NodeArg

__all__ = [
    "Error",
    "IOBinding",
    "InferenceSession",
    "InputError",
    "ModelMetadata",
    "NodeArg",
    "OrtValue",
    "build",
    "tune",
]
__version__ = "0.1.0"
