"""Tilewright as an execution provider of ONNX Runtime. docs/onnxruntime.md describes it.

ort.register_execution_provider_library("tilewright", plugin.get_library_path())
session = ort.InferenceSession("model.onnx", providers=[(plugin.get_ep_name(), {"db": "model.jsonl"})])
"""

import sys

from tilewright import _installation

__all__ = ["get_ep_name", "get_ep_names", "get_library_path"]

_OLDEST_RUNTIME = (1, 24)


def get_library_path() -> str:
    """The plugin to register. Programs in other languages register the same file."""
    return str(_installation.prefix() / "lib/libonnxruntime_ep_tilewright.so")


def get_ep_name() -> str:
    return "TilewrightExecutionProvider"


def get_ep_names() -> list[str]:
    return [get_ep_name()]


def _require_recent_runtime() -> None:
    """The plugin checks too, but a runtime before 1.22 has no call with which to load it."""
    version = getattr(sys.modules.get("onnxruntime"), "__version__", None)
    if version is not None and tuple(map(int, version.split(".")[:2])) < _OLDEST_RUNTIME:
        oldest = ".".join(map(str, _OLDEST_RUNTIME))
        raise ImportError(f"{get_ep_name()}: ONNX Runtime {version} is too old\nfix: install {oldest} or later")


_require_recent_runtime()
