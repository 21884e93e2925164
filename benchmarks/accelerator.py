"""Measures the cycles, partitions and errors of the zoo's models on emulated accelerators.

    python -m benchmarks.accelerator ZOO_DIR [cycles] [residents] [partitions] [errors]

Only the columns of seconds depend on the machine.
"""

import argparse
import json
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks import tables
from benchmarks.compare import TUNE

Row = dict[str, str]
TRANSFORMER = "gemmini16-transformer"


def tune(command: str, folder: Path, target: str, *options: str | Path) -> tuple[Any, str]:
    """What a command prints, with an empty log and the zoo's shapes, and how long it takes."""
    shapes = " ".join((folder / "shapes.txt").read_text().split())
    words = [TUNE, command, folder / "model.onnx", "--target", target, "--input-shapes", shapes, "--json", *options]
    with tempfile.TemporaryDirectory() as scratch:
        start = time.perf_counter()
        result = subprocess.run(words, cwd=scratch, capture_output=True, text=True)
    if not result.stdout:
        raise SystemExit(result.stderr)
    return json.loads(result.stdout), f"{time.perf_counter() - start:.1f}"


def cycles(zoo: Path) -> Iterator[Row]:
    subjects = (
        ("resnet50", "gemmini16"),
        ("mobilenet_v2", "edge16"),
        ("bert_base", "gemmini16"),
        ("bert_base", TRANSFORMER),
    )
    for name, target in subjects:
        result, seconds = tune("tune", zoo / name, target, "--trials", "2000")
        baseline, tuned = result["cycles"]["default"], result["cycles"]["tuned"]
        yield {
            "Model": name,
            "Target": target,
            "Baseline cycles": f"{baseline:,}",
            "Tuned cycles": f"{tuned:,}",
            "Gain": f"{baseline / tuned:.2f}x",
            "Of the array's peak": f"{result['utilisation']:.0%}",
            "Failed trials": str(result["failed_trials"]),
            "Seconds": seconds,
        }


def residents(zoo: Path) -> Iterator[Row]:
    for target, names in (
        ("edge16", ("mobilenet_v2", "resnet18")),
        ("gemmini16-transformer", ("minilm_l6", "bert_base")),
    ):
        for name in names:
            # A host that cannot run here leaves all trials to the layers.
            result, _ = tune("tune", zoo / name, target, "--host", "cortex-a53", "--trials", "1000")
            tuned, saved = result["cycles"]["tuned"], result["cycles_saved_by_residents"]
            kept = [layer["resident"] for layer in result["layers"]]
            yield {
                "Model": name,
                "Target": target,
                "Resident results": f"{sum(kept)} of {len(kept)}",
                "Cycles through memory": f"{tuned + saved:,}",
                "Cycles": f"{tuned:,}",
                "Saved": f"{saved / (tuned + saved):.2%}",
            }


def partitions(zoo: Path) -> Iterator[Row]:
    for name in ("yolact_resnet18", "yolov5s", "unet_dynamic", "mask_rcnn", "vit_small", "bert_base"):
        row = {"Model": name}
        for target in ("gemmini16", "edge16", TRANSFORMER):
            # The inputs show how many boxes a detector's heads get.
            result, _ = tune("inspect", zoo / name, target, "--inputs", zoo / name / "test_data_set_0")
            row[f"`{target}`"] = f"{result['offloaded_mac_share']:.1%} in {result['region_count']}"
        yield row


def errors(zoo: Path) -> Iterator[Row]:
    for name in ("resnet18_int8", "mobilenet_v2_int8"):
        result, _ = tune("verify", zoo / name, "edge16", "--test-data", zoo / name)
        worst = max(output["rel_l2"] for data in result["data_sets"] for output in data["outputs"])
        yield {"Model": name, "Target": "edge16", "Relative L2": f"{worst:.3f}"}


def main() -> None:
    figures = {figure.__name__: figure for figure in (cycles, residents, partitions, errors)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("zoo", type=Path)
    parser.add_argument("figures", nargs="*", default=list(figures))
    arguments = parser.parse_args()
    for name in arguments.figures:
        print(tables.table(list(figures[name](arguments.zoo.resolve()))), flush=True)


if __name__ == "__main__":
    main()
