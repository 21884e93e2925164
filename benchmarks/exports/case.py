"""Saves an exported model with what ONNX Runtime computes from some inputs."""

import argparse
import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Or ONNX Runtime reports its use to its makers.

import numpy as np
import onnxruntime as ort
from onnx import numpy_helper

Feed = Mapping[str, Any]
# Writes the model to the path, and gives the inputs of runs at different sizes.
Export = Callable[[Path], Iterable[Feed]]


def as_proto(name: str, value: Any) -> Any:
    if isinstance(value, dict):
        return numpy_helper.from_dict({key: np.array(x, np.float32) for key, x in value.items()}, name)
    if isinstance(value, list) and isinstance(value[0], dict):  # From ZipMap.
        value = np.array([list(row.values()) for row in value], np.float32)
    return numpy_helper.from_list(value, name) if isinstance(value, list) else numpy_helper.from_array(value, name)


def save_case(folder: Path, export: Export) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    feeds = list(export(folder / "model.onnx"))
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.enable_mem_reuse = False  # That takes dimensions of one name to be equal.
    session = ort.InferenceSession(folder / "model.onnx", options)
    for index, feed in enumerate(feeds):
        inputs = {port.name: feed[port.name] for port in session.get_inputs()}
        outputs = dict(zip((port.name for port in session.get_outputs()), session.run(None, inputs), strict=True))
        data_set = folder / f"test_data_set_{index}"
        data_set.mkdir(exist_ok=True)
        for role, values in (("input", inputs), ("output", outputs)):
            for position, (name, value) in enumerate(values.items()):
                (data_set / f"{role}_{position}.pb").write_bytes(as_proto(name, value).SerializeToString())


def main(exports: Mapping[str, Export], description: str | None) -> None:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of: {', '.join(exports)}")
    options = parser.parse_args()
    for name in options.names or exports:
        save_case(options.folder / name, exports[name])
