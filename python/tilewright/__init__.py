"""Runs ONNX models that Tilewright has compiled, and drives its tuner."""

from tilewright._errors import Error, InputError
from tilewright._session import InferenceSession, ModelMetadata, NodeArg
from tilewright._tool import build, tune

__all__ = ["Error", "InferenceSession", "InputError", "ModelMetadata", "NodeArg", "build", "tune"]
__version__ = "0.1.0"
