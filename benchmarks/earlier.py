"""Races the tuned builds that scripts/bench left in its work folder against those of an earlier Tilewright.

    python -m benchmarks.earlier EARLIER_TUNE FOLDER... [--trials 2000]

EARLIER_TUNE is the command of another checkout. It tunes each model from an empty log, with as many trials, and its
libraries stay in the work folder for the next race.
"""

import argparse
import json
import statistics
import subprocess
import sys
from pathlib import Path

from benchmarks import tables
from benchmarks.compare import read_inputs, shapes_text
from benchmarks.race import ROOT
from benchmarks.search import race_libraries


def earlier_library(folder: Path, options: argparse.Namespace) -> Path:
    work: Path = options.work / folder.name / f"earlier-threads{options.threads}-trials{options.trials}"
    if not (work / "tuned.so").exists():
        work.mkdir(parents=True, exist_ok=True)
        (work / "tuning.db").unlink(missing_ok=True)
        model = folder / "model.onnx"
        shapes = shapes_text(read_inputs(model, folder / "test_data_set_0"))
        search = ["--trials", options.trials, "--threads", options.threads, "--inputs", folder / "test_data_set_0"]
        command = [options.earlier, model, "--input-shapes", shapes, *search, "--db", work / "tuning.db"]
        subprocess.run([*map(str, command), "-o", work / "tuned.so"], stdout=sys.stderr, check=True)
    return work / "tuned.so"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("earlier", type=Path, metavar="EARLIER_TUNE")
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--trials", type=int, default=2000)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--work", type=Path, default=ROOT / "build" / "bench")
    options = parser.parse_args()
    rows, gains = [], []
    for folder in options.folders:
        bench = options.work / folder.name / f"threads{options.threads}-trials{options.trials}"
        if not (bench / "tuned.so").exists():
            parser.error(f"{bench} holds no tuned build; run scripts/bench on {folder} first")
        libraries = {"Earlier": earlier_library(folder, options), "Now": bench / "tuned.so"}
        latencies = race_libraries(libraries, folder, options.threads)
        speedups = tables.speedups({"latency_ms": latencies}, "Now", ["Earlier"])
        gains.append(statistics.median(speedups))
        rows.append(
            {"Model": folder.name}
            | {title: tables.milliseconds(statistics.median(rounds)) for title, rounds in latencies.items()}
            | {"Speed-up": tables.with_quartiles(speedups)}
            | {"Tuning": f"{json.loads((bench / 'tuning.json').read_text())['seconds']:.0f} s"}
        )
    print(
        tables.table(
            [*rows, {"Model": "**Geometric mean**", "Speed-up": f"**{statistics.geometric_mean(gains):.3f}x**"}]
        )
    )


if __name__ == "__main__":
    main()
