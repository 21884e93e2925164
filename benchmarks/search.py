"""Races shorter and blinder searches against the 2,000 guided trials that scripts/bench left in its work folder.

    python -m benchmarks.search FOLDER... [--short 200] [--long 2000] [--seed N]

Each search starts from an empty log, and its speed is a share of the long guided one's, from one paired race. The
shipped cost model, which has not seen these tasks, is scored on the random search's trials.
"""

import argparse
import json
import pickle
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from benchmarks import tables
from benchmarks.compare import TUNE, read_inputs, shapes_text
from benchmarks.race import ROOT, Entrant, race

ROUNDS = 11
COPIES = 3  # One process can be a few percent faster than another of the same library, for all its life.
TURN_SECONDS = 0.1


def tune(*arguments: object) -> Any:
    return json.loads(subprocess.check_output([TUNE, *map(str, arguments), "--json"]))


def race_libraries(libraries: dict[str, Path], folder: Path, threads: int) -> dict[str, list[float]]:
    entrants = {title: Entrant(Path(sys.executable), "tilewright", path) for title, path in libraries.items()}
    latencies: dict[str, list[float]] = {title: [] for title in entrants}
    with tempfile.TemporaryDirectory() as work:
        inputs = Path(work, "inputs")
        inputs.write_bytes(pickle.dumps(read_inputs(folder / "model.onnx", folder / "test_data_set_0")))
        for _ in range(COPIES):
            for title, rounds in race(entrants, inputs, threads, ROUNDS, TURN_SECONDS)[0].items():
                latencies[title] += rounds
    return latencies


def measure(folder: Path, work: Path, options: argparse.Namespace) -> tuple[dict[str, list[float]], dict[str, str]]:
    """Each search's speed in each round, and other facts about the model."""
    inputs = read_inputs(folder / "model.onnx", folder / "test_data_set_0")
    model = [folder / "model.onnx", "--input-shapes", shapes_text(inputs)]
    bench = options.work / folder.name / f"threads{options.threads}-trials{options.long}"
    libraries = {"yardstick": bench / "tuned.so", "Untuned": bench / "untuned.so"}
    for strategy, trials in (("guided", options.short), ("random", options.long)):
        library = libraries[f"{trials} {strategy}"] = work / f"{strategy}.so"
        search = ["--strategy", strategy, "--trials", trials, "--seed", options.seed, "--threads", options.threads]
        tune(*model, *search, "--db", work / f"{strategy}.db", "-o", library)

    latencies = race_libraries(libraries, folder, options.threads)
    yardstick, *others = latencies
    speeds = {title: tables.speedups({"latency_ms": latencies}, title, [yardstick]) for title in others}
    _, short, blind = others
    speeds[f"{short} over {blind}"] = tables.speedups({"latency_ms": latencies}, short, [blind])
    estimates = json.loads((bench / "tuning.json").read_text())["latency_ms"]
    score = tune("cost-model", "score", *model, "--db", work / "random.db")
    return speeds, {
        "Estimate over model": f"{estimates['estimated'] / estimates['tuned']:.2f}",
        "Lone kernels over model": f"{estimates['kernels'] / estimates['tuned']:.2f}",
        "Pairs in order": f"{score['pairs_in_order']:.1%} of {score['pairs']:,}",
        "Best of ten": f"{score['best_of_ten']:.3f}",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--short", type=int, default=200)
    parser.add_argument("--long", type=int, default=2000)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--work", type=Path, default=ROOT / "build" / "bench")
    options = parser.parse_args()
    rows = []
    medians: dict[str, list[float]] = {}
    for folder in options.folders:
        with tempfile.TemporaryDirectory() as work:
            speeds, facts = measure(folder, Path(work), options)
        rows.append({"Model": folder.name} | {title: tables.with_quartiles(s) for title, s in speeds.items()} | facts)
        for title, rounds in speeds.items():
            medians.setdefault(title, []).append(statistics.median(rounds))
    means = {title: f"**{statistics.geometric_mean(values):.3f}x**" for title, values in medians.items()}
    print(tables.table([*rows, {"Model": "**Geometric mean**"} | means]))


if __name__ == "__main__":
    main()
