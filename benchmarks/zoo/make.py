"""Build the benchmark zoo: python make.py OUT_DIR [NAME...]

A skeleton (NAME.onnx.gz) is an ONNX model whose large initializers hold no data, only a
JSON recipe in their doc_string. Its "zoo.data_sets" metadata entry describes the inputs.
This script draws both and records what ONNX Runtime computes from them. It also draws samples for error budgets.
"""

from __future__ import annotations

import argparse
import functools
import gzip
import json
import logging
import os
import tempfile
import time
import zlib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Or ONNX Runtime reports its use to its makers.

import numpy as np
import onnx
import onnxruntime as ort
from numpy.typing import NDArray
from onnx import numpy_helper

Spec = dict[str, Any]
Tensors = dict[str, NDArray[Any]]

SUFFIX = ".onnx.gz"
DATA_SETS_KEY = "zoo.data_sets"
# NAME_int8 is made from the skeleton NAME by ONNX Runtime's quantiser.
QUANTIZED = {
    "resnet18_int8": "qdq_s8_per_tensor",
    "mobilenet_v2_int8": "qdq_u8_per_channel",
    "minilm_l6_int8": "dynamic",
}
# The seeds of the samples. The data sets and the quantiser have lower ones.
CALIBRATION_SEEDS, UNSEEN_SEEDS = range(200, 216), range(300, 308)


def draw_weight(recipe: Spec, shape: tuple[int, ...]) -> NDArray[np.float32]:
    rng = np.random.default_rng(recipe["seed"])
    if recipe["dist"] == "normal":
        unit = rng.standard_normal(shape, dtype=np.float32)
    elif recipe["dist"] == "uniform":
        unit = (rng.random(shape, dtype=np.float32) - np.float32(0.5)) * np.float32(12**0.5)
    else:
        raise ValueError(f"unknown distribution {recipe['dist']!r}")
    return np.asarray(unit * np.float32(recipe["std"]) + np.float32(recipe["mean"]))


def draw_image(rng: np.random.Generator, shape: tuple[int, ...]) -> NDArray[np.float64]:
    """Pixels in [0, 1] with structure at several scales (pooling averages white noise away)."""
    *lead, height, width = shape
    image = np.full(shape, 0.45)
    for cell in (1, 3, 7, 19, 47, 101):
        coarse = rng.standard_normal((*lead, height // cell + 1, width // cell + 1))
        image += 0.1 * coarse.repeat(cell, -2).repeat(cell, -1)[..., :height, :width]
    return np.asarray(image.clip(0.0, 1.0))


def draw_input(rng: np.random.Generator, spec: Spec) -> NDArray[Any]:
    kind, shape = spec["kind"], tuple(spec["shape"])
    if kind == "image":
        return np.asarray((draw_image(rng, shape) - spec["mean"]) / spec["std"], np.float32)
    if kind == "normal":
        return rng.standard_normal(shape, dtype=np.float32)
    if kind == "integers":
        return rng.integers(spec["low"], spec["high"], shape, dtype=np.int64)
    if kind == "mask":
        batch, length = shape
        padding = (1 + np.arange(batch)[:, None]) * length // (8 * batch)
        mask = np.arange(length) < length - padding
        return np.asarray(mask[:, ::-1] if spec["pad"] == "left" else mask, np.int64)
    raise ValueError(f"unknown input kind {kind!r}")


def draw_inputs(specs: dict[str, Spec], name: str, index: int) -> Tensors:
    rng = np.random.default_rng([zlib.crc32(name.encode()), index])
    return {key: draw_input(rng, spec) for key, spec in specs.items()}


def load_skeleton(skeleton: Path) -> tuple[onnx.ModelProto, list[dict[str, Spec]]]:
    """Return the model without its weights, and the input specs of each data set."""
    model = onnx.load_from_string(gzip.decompress(skeleton.read_bytes()))
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    del model.metadata_props[:]
    return model, json.loads(metadata[DATA_SETS_KEY])


def draw_weights(model: onnx.ModelProto) -> None:
    for tensor in model.graph.initializer:
        if tensor.doc_string:
            weight = draw_weight(json.loads(tensor.doc_string), tuple(tensor.dims))
            tensor.CopyFrom(numpy_helper.from_array(weight, tensor.name))


def open_session(model: Path | bytes, optimize: bool = False) -> ort.InferenceSession:
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    if not optimize:
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    return ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def write_data_set(session: ort.InferenceSession, inputs: Tensors, data_set: Path) -> None:
    outputs = dict(zip((o.name for o in session.get_outputs()), session.run(None, inputs), strict=True))
    data_set.mkdir(exist_ok=True)
    for prefix, tensors in (("input", inputs), ("output", outputs)):
        for k, (key, array) in enumerate(tensors.items()):
            onnx.save_tensor(numpy_helper.from_array(array, key), data_set / f"{prefix}_{k}.pb")


def write_samples(folder: Path, calibration: Iterable[Tensors], unseen: Iterable[Tensors]) -> None:
    """Tuning under an error budget gets calibration/, and its result is judged on unseen/, which is written last."""
    (folder / "calibration").mkdir(exist_ok=True)
    for index, inputs in enumerate(calibration):
        np.savez(folder / "calibration" / f"{index:02}.npz", allow_pickle=False, **inputs)
    session = open_session(folder / "model.onnx")
    partial = folder / "unseen.partial"
    partial.mkdir(exist_ok=True)
    for index, inputs in enumerate(unseen):
        write_data_set(session, inputs, partial / f"test_data_set_{index}")
    partial.rename(folder / "unseen")


def add_seeded_samples(folder: Path, draw: Callable[[int], Tensors]) -> None:
    if not (folder / "unseen").exists():
        write_samples(folder, map(draw, CALIBRATION_SEEDS), map(draw, UNSEEN_SEEDS))


def quantize(path: Path, mode: str, samples: list[Tensors]) -> None:
    """Quantise in place, to 7-bit weights: with 8, ORT's kernels saturate on x86 without VNNI."""
    from onnxruntime import quantization as q

    if mode == "dynamic":
        q.quantize_dynamic(path, path, reduce_range=True)
        return

    class Reader(q.CalibrationDataReader):  # type: ignore[misc]
        def get_next(self) -> Tensors | None:
            return samples.pop() if samples else None

    per_channel = mode == "qdq_u8_per_channel"
    q.quantize_static(
        path,
        path,
        Reader(),
        quant_format=q.QuantFormat.QDQ,
        per_channel=per_channel,
        reduce_range=True,
        activation_type=q.QuantType.QUInt8 if per_channel else q.QuantType.QInt8,
    )


def base_of(name: str) -> str:
    return name.removesuffix("_int8") if name in QUANTIZED else name


def make(name: str, skeletons: Path, folder: Path) -> None:
    base = base_of(name)
    model, data_sets = load_skeleton(skeletons / (base + SUFFIX))
    draw_weights(model)
    path = folder / "model.onnx"
    onnx.save(model, path)
    if name in QUANTIZED:
        quantize(path, QUANTIZED[name], [draw_inputs(data_sets[0], base, 100 + i) for i in range(4)])

    session = open_session(path)
    for index, specs in enumerate(data_sets):
        write_data_set(session, draw_inputs(specs, base, index), folder / f"test_data_set_{index}")
    lines = (f"{key}:{'x'.join(map(str, spec['shape']))}\n" for key, spec in data_sets[0].items())
    (folder / "shapes.txt").write_text("".join(lines))


def main() -> None:
    parser = argparse.ArgumentParser(description="Build the benchmark zoo from its skeletons.")
    parser.add_argument("out_dir", type=Path)
    parser.add_argument("names", nargs="*", default=[], help="models to make (default: all)")
    parser.add_argument("--skeletons", type=Path, default=Path(__file__).parent / "skeletons")
    args = parser.parse_intermixed_args()
    logging.basicConfig(level=logging.ERROR)  # the quantiser is chatty

    known = sorted(path.name.removesuffix(SUFFIX) for path in args.skeletons.glob("*" + SUFFIX))
    if not known:
        parser.error(f"no skeletons in {args.skeletons}")
    known += [name for name in QUANTIZED if name.removesuffix("_int8") in known]
    if unknown := [name for name in args.names if name not in known]:
        parser.error(f"unknown model {', '.join(unknown)}; choose from {', '.join(known)}")

    args.out_dir.mkdir(parents=True, exist_ok=True)
    for name in args.names or known:
        if (args.out_dir / name / "unseen").exists():
            print(f"{name}: already made")
            continue
        start = time.perf_counter()
        if not (args.out_dir / name).exists():
            # Built aside and then renamed, so an interrupted run leaves no half-made model.
            with tempfile.TemporaryDirectory(prefix=".partial-", dir=args.out_dir) as scratch:
                folder = Path(scratch) / name
                folder.mkdir()
                make(name, args.skeletons, folder)
                folder.rename(args.out_dir / name)
        _, data_sets = load_skeleton(args.skeletons / (base_of(name) + SUFFIX))
        add_seeded_samples(args.out_dir / name, functools.partial(draw_inputs, data_sets[0], base_of(name)))
        print(f"{name}: made in {time.perf_counter() - start:.1f} s", flush=True)


if __name__ == "__main__":
    main()
