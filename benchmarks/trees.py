"""Races tree ensembles against ONNX Runtime on one row and on a thousand, from one library.

    python -m benchmarks.trees [NAME...] [--threads N] [--trials N]

The models are those of train_trees.py. They are trained on first use, and kept in --models.
"""

import argparse
import pickle
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks import tables
from benchmarks.compare import TUNE
from benchmarks.race import ROOT, BenchError, Entrant, python_with, race

REQUIREMENTS = (
    "onnxruntime==1.32.* scikit-learn==1.9.* skl2onnx==1.20.* onnxmltools==1.16.* xgboost-cpu==3.2.* lightgbm==4.7.*"
)
MODELS = (
    "random-forest",
    "random-forest-10-classes",
    "random-forest-regression",
    "gradient-boosting",
    "xgboost",
    "xgboost-10-classes",
    "lightgbm",
    "lightgbm-categories",
)
ROUNDS = 7
TURN_SECONDS = 0.03
MOST_REL_L2 = 1e-5


def build(model: Path, shapes: list[str], work: Path, options: argparse.Namespace) -> Path:
    tuning = [str(model), f"--trials={options.trials}", *(f"--opt-shapes={shape}" for shape in shapes)]
    action = tuning if options.trials else ["build", str(model)]
    command = [str(TUNE), *action, "-o", "model.so", f"--threads={options.threads}"]
    subprocess.run(command, cwd=work, stdout=sys.stderr, check=True)
    return work / "model.so"


def measure(model: Path, python: Path, work: Path, options: argparse.Namespace) -> dict[str, str]:
    data_sets = model.with_suffix(".pickle")
    rows = pickle.loads(data_sets.read_bytes())[0][0]["x"]
    library = build(model, [f"x:{batch}x{rows.shape[1]}" for batch in (1, len(rows))], work, options)
    entrants = {
        "theirs": Entrant(python, "onnxruntime", model),
        "ours": Entrant(python, "tilewright", library, data_sets=data_sets),
    }
    # A row that is repeated teaches its paths to the branch predictor, and keeps them in the cache.
    feeds: dict[str, object] = {"the same row": {"x": rows[:1]}, "a new row": [{"x": row[None]} for row in rows]}
    feeds[f"{len(rows):,} rows"] = {"x": rows}
    cells = {}
    for title, feed in feeds.items():
        (work / "inputs.pickle").write_bytes(pickle.dumps(feed))
        latencies, facts = race(entrants, work / "inputs.pickle", options.threads, ROUNDS, TURN_SECONDS)
        if not facts["ours"]["rel_l2"] <= MOST_REL_L2:
            raise BenchError(f"{model.stem} differs from ONNX Runtime by {facts['ours']['rel_l2']}")
        theirs, ours = (1e3 * statistics.median(each) for each in latencies.values())
        ratios = [slow / fast for slow, fast in zip(*latencies.values(), strict=True)]
        cells[title.capitalize()] = f"{theirs:,.1f} and {ours:,.1f} µs, **{statistics.median(ratios):.2f}x**"
    return cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(MODELS))
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--trials", type=int, default=0)
    parser.add_argument("--models", type=Path, default=ROOT / "build/trees")
    parser.add_argument("--peer-python", type=Path, help=f"one that has {REQUIREMENTS} (default: install them)")
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in MODELS]:
        parser.error(f"there is no model '{unknown[0]}'; choose from {', '.join(MODELS)}")
    python = options.peer_python or python_with("trees", REQUIREMENTS)
    options.models.mkdir(parents=True, exist_ok=True)
    rows = []
    for name in options.names or MODELS:
        model = options.models.resolve() / f"{name}.onnx"
        if not model.with_suffix(".pickle").exists():
            subprocess.run([python, ROOT / "benchmarks/train_trees.py", options.models, name], check=True)
        with tempfile.TemporaryDirectory() as work:
            rows.append({"Model": name} | measure(model, python, Path(work), options))
    print(tables.table(rows))


if __name__ == "__main__":
    main()
