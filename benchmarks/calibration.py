"""Shows how often a trained ResNet-18 keeps its float top-1 class on an accelerator, on crops of photographs.

    PYTHONPATH=python python -m benchmarks.calibration WORK_DIR [--target T]... [-- OPTIONS OF tune build]

Needs torch, timm, scikit-image, pillow, onnx and onnxruntime, and downloads timm/resnet18.a1_in1k.
"""

import argparse
import os
import subprocess
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Or ONNX Runtime reports its use to its makers.

import numpy as np
import onnxruntime

import tilewright
from benchmarks import tables
from benchmarks.zoo.photographs import SIDE, crops

TUNE = Path(__file__).resolve().parent.parent / "build/bin/tune"
PHOTOGRAPHS = ("astronaut.png", "chelsea.png", "coffee.png", "rocket.jpg", "motorcycle_left.png", "camera.png")


def export(path: Path) -> None:
    import timm
    import torch

    network = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    torch.onnx.export(network, (torch.zeros(1, 3, SIDE, SIDE),), path, input_names=["image"], dynamo=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("work", type=Path)
    parser.add_argument("options", nargs="*")
    parser.add_argument("--target", action="append")
    parser.add_argument("--crops", type=int, default=240)
    arguments = parser.parse_intermixed_args()

    model, samples = arguments.work / "resnet18.onnx", arguments.work / "samples"
    samples.mkdir(parents=True, exist_ok=True)
    if not model.exists():
        export(model)
    for index, image in enumerate(crops(PHOTOGRAPHS, 24, seed=1)):
        np.savez(samples / f"{index}.npz", image=image)
    inputs = [{"image": image} for image in crops(PHOTOGRAPHS, arguments.crops, seed=2)]
    reference = onnxruntime.InferenceSession(model)
    expected = np.concatenate([reference.run(None, given)[0] for given in inputs])

    rows = []
    for target in arguments.target or ["gemmini16", "edge16"]:
        library = arguments.work / f"{target}.so"
        build = [TUNE, "build", model, "--target", target, "--calibrate", samples, "-o", library, *arguments.options]
        subprocess.run(build, check=True, stdout=subprocess.DEVNULL)
        session = tilewright.InferenceSession(library)
        actual = np.concatenate([session.run(None, given)[0] for given in inputs])
        kept = np.mean(actual.argmax(1) == expected.argmax(1))
        error = np.linalg.norm(actual - expected) / np.linalg.norm(expected)
        rows.append({"Target": target, "Top-1 kept": f"{kept:.1%}", "Relative L2": f"{error:.3f}"})
    print(tables.table(rows))


if __name__ == "__main__":
    main()
