"""Shows how exact two trained models are on an accelerator, on photographs that calibration never saw.

    PYTHONPATH=python python -m benchmarks.calibration WORK_DIR errors|seconds

`errors` builds each with and without an error budget. `seconds` then times `tune verify` on what that has left.
Needs torch, timm, transformers, scikit-image, pillow, onnx and onnxruntime, and downloads both models.
"""

import argparse
import json
import os
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Or ONNX Runtime reports its use to its makers.

import numpy as np
import onnxruntime

import tilewright
from benchmarks import tables
from benchmarks.compare import TUNE
from benchmarks.zoo.photographs import CALIBRATION_PHOTOGRAPHS, SIDE, UNSEEN_PHOTOGRAPHS, crops

Row = dict[str, str]
BUDGET = ("--max-error", "0.05")


def resnet18() -> Any:
    import timm

    return timm.create_model("resnet18.a1_in1k", pretrained=True)


def detr() -> Any:
    import transformers

    network = transformers.DetrForObjectDetection.from_pretrained(
        "facebook/detr-resnet-50", attn_implementation="eager"
    )
    network.register_forward_hook(lambda module, inputs, outputs: (outputs.logits, outputs.pred_boxes))
    return network


@dataclass(frozen=True)
class Subject:
    name: str
    network: Callable[[], Any]
    size: tuple[int, int]  # The image's width and height.
    calibration_count: int
    unseen_count: int
    targets: tuple[str, ...]


SUBJECTS = (
    Subject("resnet18", resnet18, (SIDE, SIDE), 32, 240, ("gemmini16", "edge16")),
    Subject("detr", detr, (640, 480), 16, 48, ("edge16",)),
)


def prepare(subject: Subject, folder: Path) -> None:
    (folder / "samples").mkdir(parents=True, exist_ok=True)
    for index, image in enumerate(crops(CALIBRATION_PHOTOGRAPHS, subject.calibration_count, 1, subject.size)):
        np.savez(folder / f"samples/{index:02}.npz", image=image)
    if not (folder / "model.onnx").exists():
        import torch

        example = (torch.zeros(1, 3, *reversed(subject.size)),)
        torch.onnx.export(subject.network().eval(), example, folder / "model.onnx", input_names=["image"], dynamo=False)


def tune(folder: Path, command: str, target: str, *options: str) -> Any:
    words = [str(TUNE), command, "model.onnx", "--target", target, "--json", *options]
    result = subprocess.run(words, cwd=folder, capture_output=True, text=True)
    if not result.stdout:
        raise SystemExit(result.stderr)
    return json.loads(result.stdout)


def build_plain(folder: Path, target: str) -> Any:
    """From a file of scales, since a calibrated build would refuse an error past the limit."""
    report = tune(folder, "inspect", target, "--calibrate", "samples", "--scales", "scales.json")
    tune(folder, "build", target, "--scales", "scales.json", "-o", "model.so")
    return report


def build_within_budget(folder: Path, target: str) -> Any:
    return tune(folder, "tune", target, *BUDGET, "--calibrate", "samples", "--trials", "0", "-o", "model.so")


def worst_rel_l2(actual: list[Any], expected: list[Any]) -> float:
    return max(float(np.linalg.norm(a - b) / np.linalg.norm(b)) for a, b in zip(actual, expected, strict=True))


def errors(subject: Subject, folder: Path) -> Iterator[Row]:
    prepare(subject, folder)
    (folder / "tuning.db").unlink(missing_ok=True)
    inputs = [{"image": image} for image in crops(UNSEEN_PHOTOGRAPHS, subject.unseen_count, 4, subject.size)]
    np.savez(folder / "unseen.npz", image=inputs[0]["image"])
    reference = onnxruntime.InferenceSession(folder / "model.onnx")
    expected = [reference.run(None, given) for given in inputs]
    for target in subject.targets:
        for budget, build in (("none", build_plain), (BUDGET[1], build_within_budget)):
            report = build(folder, target)
            library = (folder / "model.so").rename(folder / f"{target}-{budget}.so")
            session = tilewright.InferenceSession(library)
            pairs = [(session.run(None, given), wanted) for given, wanted in zip(inputs, expected, strict=True)]
            found = [worst_rel_l2(*pair) for pair in pairs]
            kept = np.mean([got[0].argmax(-1) == wanted[0].argmax(-1) for got, wanted in pairs])
            shares = report.get("arithmetic", {"int8": 1})
            yield {
                "Model": subject.name,
                "Target": target,
                "Budget": budget,
                "Multiply-adds": ", ".join(f"{share:.0%} {name}" for name, share in shares.items() if share >= 0.005),
                "Offloaded": f"{report['offloaded_mac_share']:.1%}",
                "Regions": str(report["region_count"]),
                "Baseline cycles": f"{report['cycles']['default']:,}",
                "Median error": f"{statistics.median(found):.2g}",
                "Worst error": f"{max(found):.2g}",
                "Top-1 kept": f"{kept:.1%}",
            }


def seconds(subject: Subject, folder: Path) -> Iterator[Row]:
    row = {"Model": subject.name}
    for options in (("--calibrate", "samples"), ("--scales", "scales.json"), BUDGET):
        start = time.perf_counter()
        tune(folder, "verify", "edge16", "--inputs", "unseen.npz", *options)
        row[f"`{options[0]}`"] = f"{time.perf_counter() - start:.1f} s"
    yield row


def main() -> None:
    figures = {figure.__name__: figure for figure in (errors, seconds)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("work", type=lambda text: Path(text).resolve())
    parser.add_argument("figure", choices=figures)
    arguments = parser.parse_args()
    rows = [row for subject in SUBJECTS for row in figures[arguments.figure](subject, arguments.work / subject.name)]
    print(tables.table(rows))


if __name__ == "__main__":
    main()
