"""Races the builds that different searches reach from an empty log.

    python -m benchmarks.search FOLDER... [--short 200] [--long 2000] [--seed N]

FOLDER is as for scripts/bench. Each speed is a share of the long guided search's, from one paired race.
The shipped cost model, which has not seen these tasks, is scored on the random search's trials.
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
from benchmarks.compare import TUNE, read_inputs, shapes_text
from benchmarks.race import Entrant, race

ROUNDS = 11
TURN_SECONDS = 0.15


def searches(short: int, long: int) -> dict[str, list[str]]:
    """By title. The first is the yardstick, and the last the random one."""
    return {
        f"Guided, {long}": [f"--trials={long}"],
        f"Guided, {short}": [f"--trials={short}"],
        f"From cold, {short}": [f"--trials={short}", "--cost-model=none"],
        f"Random, {long}": [f"--trials={long}", "--strategy=random"],
    }


def measure(folder: Path, work: Path, options: argparse.Namespace) -> tuple[dict[str, list[float]], dict[str, str]]:
    """Each search's speed in each round, and facts about the yardstick's run."""
    inputs = read_inputs(folder / "model.onnx", folder / "test_data_set_0")
    shapes = shapes_text(inputs)
    common = [str(folder / "model.onnx"), "--input-shapes", shapes, f"--threads={options.threads}", "--json"]
    commands = {
        title: ["tune", *flags, f"--seed={options.seed}"]
        for title, flags in searches(options.short, options.long).items()
    }
    entrants, results = {}, []
    for number, (title, flags) in enumerate((commands | {"Untuned": ["build"]}).items()):
        library = work / f"{number}.so"
        command = [str(TUNE), *flags, *common]
        results.append(
            json.loads(subprocess.check_output([*command, f"--db={work}/{number}.db", f"--output={library}"]))
        )
        entrants[title] = Entrant(Path(sys.executable), "tilewright", library)
    (work / "inputs").write_bytes(pickle.dumps(inputs))
    latencies, _ = race(entrants, work / "inputs", options.threads, ROUNDS, TURN_SECONDS)
    yardstick, *others = latencies
    speeds = {title: tables.speedups({"latency_ms": latencies}, title, [yardstick]) for title in others}
    first = results[0]
    random_log = f"--db={work}/{len(results) - 2}.db"
    score = json.loads(subprocess.check_output([TUNE, "cost-model", "score", *common[:3], random_log, "--json"]))
    facts = {
        "Trials a second": f"{first['trials'] / first['seconds']:.0f}",
        "Kernels over model": f"{first['latency_ms']['kernels'] / first['latency_ms']['tuned']:.2f}",
        "Pairs in order": f"{score['pairs_in_order']:.1%} of {score['pairs']}",
        "Best of ten": f"{score['best_of_ten']:.3f}",
    }
    return speeds, facts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--short", type=int, default=200)
    parser.add_argument("--long", type=int, default=2000)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    rows = []
    medians: dict[str, list[float]] = {}
    for folder in options.folders:
        with tempfile.TemporaryDirectory() as work:
            speeds, facts = measure(folder, Path(work), options)
        rows.append({"Model": folder.name} | {title: tables.with_quartiles(s) for title, s in speeds.items()} | facts)
        for title, rounds in speeds.items():
            medians.setdefault(title, []).append(statistics.median(rounds))
    means = {title: f"**{statistics.geometric_mean(values):.2f}x**" for title, values in medians.items()}
    print(tables.table([*rows, {"Model": "**Geometric mean**"} | means]))


if __name__ == "__main__":
    main()
