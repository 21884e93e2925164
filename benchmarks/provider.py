"""Races the execution provider, in the oldest and the newest ONNX Runtime, against a library from the same log.

    python -m benchmarks.provider FOLDER... [--trials 200] [--threads 2] [--runtimes 1.24.1 1.32.*]

ONNX Runtime's own kernels run too, in the last of those versions.
"""

import argparse
import json
import pickle
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks import tables
from benchmarks.compare import TUNE, read_data_sets, read_inputs, shapes_text
from benchmarks.race import Entrant, python_with, race

ROUNDS = 15
TURN_SECONDS = 0.15


def measure(folder: Path, work: Path, options: argparse.Namespace) -> tuple[dict[str, str], dict[str, float]]:
    """Returns the table's row, and the medians of its ratios."""
    model = folder / "model.onnx"
    inputs = read_inputs(model, folder / "test_data_set_0")
    unseen = work / "unseen"
    (work / "inputs").write_bytes(pickle.dumps(inputs))
    unseen.write_bytes(pickle.dumps(read_data_sets(model, sorted(folder.glob("unseen/test_data_set_*")))))

    settings = {"db": str(work / "tuning.db"), "threads": str(options.threads), "input_shapes": shapes_text(inputs)}
    flags = [f"--{key.replace('_', '-')}={value}" for key, value in settings.items()]
    subprocess.run(
        [TUNE, model, f"--trials={options.trials}", "-o", work / "model.so", *flags], stdout=sys.stderr, check=True
    )
    (work / "job.json").write_text(json.dumps({"model": str(model), "options": settings}))

    pythons = {
        version.removesuffix(".*"): python_with(f"onnxruntime-{version.removesuffix('.*')}", f"onnxruntime=={version}")
        for version in options.runtimes
    }
    newest = list(pythons.values())[-1]
    providers = {
        f"Provider in {version}": Entrant(python, "provider", work / "job.json", data_sets=unseen)
        for version, python in pythons.items()
    }
    entrants = {
        "ONNX Runtime": Entrant(newest, "onnxruntime", model, data_sets=unseen),
        "Library": Entrant(newest, "tilewright", work / "model.so", data_sets=unseen),
        **providers,
    }
    latencies, facts = race(entrants, work / "inputs", options.threads, ROUNDS, TURN_SECONDS)
    result = {"latency_ms": latencies, "engines": facts}
    ratios = {f"{name} vs Library": tables.speedups(result, name, ["Library"]) for name in providers}
    ratios[f"{list(providers)[-1]} vs ONNX Runtime"] = tables.speedups(result, list(providers)[-1], ["ONNX Runtime"])
    row = {
        "Model": folder.name,
        **{name: tables.time_and_error(result, name) for name in entrants},
        **{title: tables.with_quartiles(rounds) for title, rounds in ratios.items()},
    }
    return row, {title: statistics.median(rounds) for title, rounds in ratios.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folders", nargs="+", type=lambda text: Path(text).resolve())
    parser.add_argument("--trials", type=int, default=200)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--runtimes", nargs="+", default=["1.24.1", "1.32.*"], help="as pip takes them")
    options = parser.parse_args()
    rows, medians = [], []
    for folder in options.folders:
        with tempfile.TemporaryDirectory() as work:
            row, ratios = measure(folder, Path(work), options)
        rows.append(row)
        medians.append(ratios)
    means = {
        title: f"**{statistics.geometric_mean(ratios[title] for ratios in medians):.2f}x**" for title in medians[0]
    }
    print(tables.table([*rows, dict.fromkeys(rows[0], "") | {"Model": "**Geometric mean**"} | means]))


if __name__ == "__main__":
    main()
