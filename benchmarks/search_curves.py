"""Plots latency against trials and against seconds, for guided search, guided search from cold, and random search.

    python -m benchmarks.search_curves OUT.svg FOLDER... [--trials 400] [--seeds 3]

FOLDER is as for scripts/bench. Each run starts from an empty log. A point is a build from the first trials of that
log, raced against all the others of its model, and averaged over the seeds. Needs matplotlib.
"""

import argparse
import contextlib
import pickle
import sqlite3
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.compare import TUNE, read_inputs, shapes_text
from benchmarks.race import Entrant, race

SEARCHES = {"Guided": [], "Guided, from cold": ["--cost-model=none"], "Random": ["--strategy=random"]}
POINTS = 4  # Each has half the trials of the next.
BASELINE_COPIES = 5
ROUNDS = 25
TURN_SECONDS = 0.02


@dataclass(frozen=True)
class Point:
    search: str
    trials: int
    seconds: float
    library: Path


def keep_first_trials(log: Path, trials: int) -> datetime:
    """Returns when the last of them ended."""
    with contextlib.closing(sqlite3.connect(log)) as database, database:
        database.execute("DELETE FROM selections")
        database.execute("DELETE FROM records WHERE id > ?", (trials,))
        (date,) = database.execute("SELECT max(date) FROM records").fetchone()
    return datetime.fromisoformat(date)


def points_of_run(search: str, seed: int, most_trials: int, options: list[str], work: Path) -> list[Point]:
    log = work / f"{search} {seed}.db"
    start = datetime.now(UTC)
    command = [str(TUNE), *options, f"--db={log}", f"--trials={most_trials}", f"--seed={seed}", *SEARCHES[search]]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as tuner:
        # The last race would only make a selection, which the points do not use.
        if not any(line.startswith("Racing") for line in tuner.stderr or ()):
            raise SystemExit(f"{command} ended with status {tuner.wait()}")
        tuner.kill()
    points = []
    for trials in (most_trials >> halvings for halvings in range(POINTS)):
        seconds = (keep_first_trials(log, trials) - start).total_seconds()
        points.append(Point(search, trials, seconds, work / f"{search} {seed} {trials}.so"))
        subprocess.run([TUNE, "build", *options, "--db", log, "-o", points[-1].library], check=True, stdout=sys.stderr)
    return points


def measure(folder: Path, work: Path, arguments: argparse.Namespace) -> dict[Point, float]:
    """Each point's latency as a share of the untuned build's."""
    inputs = read_inputs(folder / "model.onnx", folder / "test_data_set_0")
    options = [str(folder / "model.onnx"), "--input-shapes", shapes_text(inputs), f"--threads={arguments.threads}"]
    points = [
        point
        for seed in range(arguments.seeds)
        for search in SEARCHES
        for point in points_of_run(search, seed, arguments.trials, options, work)
    ]
    untuned = work / "untuned.so"
    subprocess.run([TUNE, "build", *options, "--db", work / "none.db", "-o", untuned], check=True, stdout=sys.stderr)
    # Every point is divided by the untuned build's time, so the luck of one process must not decide that.
    baselines = {f"untuned {copy}": untuned for copy in range(BASELINE_COPIES)}
    libraries = baselines | {point.library.name: point.library for point in points}
    entrants = {name: Entrant(Path(sys.executable), "tilewright", library) for name, library in libraries.items()}
    (work / "inputs").write_bytes(pickle.dumps(inputs))
    latencies, _ = race(entrants, work / "inputs", arguments.threads, ROUNDS, TURN_SECONDS)
    medians = {name: statistics.median(rounds) for name, rounds in latencies.items()}
    baseline = statistics.median(medians[name] for name in baselines)
    return {point: medians[point.library.name] / baseline for point in points}


def plot(models: dict[str, dict[Point, float]], path: Path) -> None:
    figure = Figure(figsize=(3.6 * len(models), 5.6), layout="constrained")
    columns = figure.subplots(2, len(models), squeeze=False, sharey=True).T
    for (name, shares), (by_trials, by_seconds) in zip(models.items(), columns, strict=True):
        counts = sorted({point.trials for point in shares})
        for search in SEARCHES:
            groups = [[p for p in shares if (p.search, p.trials) == (search, count)] for count in counts]
            latencies = [[shares[point] for point in group] for group in groups]
            seconds = [statistics.mean(point.seconds for point in group) for group in groups]
            for axes, positions in ((by_trials, counts), (by_seconds, seconds)):
                axes.plot(positions, list(map(statistics.mean, latencies)), marker="o", label=search)
                axes.fill_between(positions, list(map(min, latencies)), list(map(max, latencies)), alpha=0.15)
        by_trials.set(title=name, xlabel="Trials")
        by_seconds.set(xlabel="Seconds")
    for axes in columns[0]:
        axes.set_ylabel("Latency over untuned")
    columns[0][0].legend()
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("output", type=Path)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--trials", type=int, default=400)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--threads", type=int, default=2)
    arguments = parser.parse_args()
    models = {}
    for folder in arguments.folders:
        with tempfile.TemporaryDirectory() as work:
            models[folder.name] = measure(folder, Path(work), arguments)
    plot(models, arguments.output)


if __name__ == "__main__":
    main()
