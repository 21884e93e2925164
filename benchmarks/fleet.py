"""A library for a list of targets against one for this machine: speed, size, start-up and the time to build.

    python -m benchmarks.fleet FOLDER... [--target x86-64-all] [--threads N] [--trials N]

Each folder is in the zoo's layout. Both libraries are built from one log, which is tuned for this machine if --trials
says so, and both are checked against the first data set. A ratio is the fleet's figure over the host's. That of the
latency is the median of alternating rounds, with its quartiles. Start-up is measured as in start_up.py.
"""

import argparse
import pickle
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks import start_up, tables
from benchmarks.compare import TUNE, read_inputs, shapes_text
from benchmarks.race import Entrant, race


def tune(*arguments: object) -> float:
    """Returns the seconds that the command took."""
    start = time.perf_counter()
    subprocess.run([TUNE, *map(str, arguments)], check=True, stdout=sys.stderr)
    return time.perf_counter() - start


def compare(folder: Path, work: Path, options: argparse.Namespace) -> dict[str, str]:
    model, data_set, inputs = folder / "model.onnx", folder / "test_data_set_0", work / "inputs"
    arrays = read_inputs(model, data_set)
    inputs.write_bytes(pickle.dumps(arrays))
    shared = [model, "--db", work / "tuning.db", "--threads", options.threads, "--input-shapes", shapes_text(arrays)]
    if options.trials:
        tune(*shared, "--inputs", data_set, "--trials", options.trials)

    entrants, build_seconds = {}, {}
    for name, target in (("host", "host"), ("fleet", options.target)):
        library = work / f"{name}.so"
        build_seconds[name] = tune("build", *shared, "--target", target, "-o", library)
        tune("verify", library, "--test-data", data_set, "--rel-l2", options.rel_l2)
        entrants[name] = Entrant(Path(sys.executable), "tilewright", library)
    latencies, _ = race(entrants, inputs, options.threads, options.rounds, options.turn)
    starts = [
        {name: start_up.start(entrant, inputs, options.threads) for name, entrant in entrants.items()}
        for _ in range(start_up.ROUNDS)
    ]

    def at_start(key: str, unit: str) -> str:
        return ", ".join(f"{statistics.median(each[name][key] for each in starts):.0f} {unit}" for name in entrants)

    host_bytes, fleet_bytes = (entrant.model.stat().st_size for entrant in entrants.values())
    ratios = [fleet / host for host, fleet in zip(latencies["host"], latencies["fleet"], strict=True)]
    return {
        "Model": folder.name,
        "Host's latency": tables.milliseconds(statistics.median(latencies["host"])),
        "Fleet's latency": tables.with_quartiles(ratios),
        "Host's size": f"{host_bytes / 1e6:.1f} MB",
        "Fleet's size": f"{fleet_bytes / host_bytes:.2f}x",
        "First result: host, fleet": at_start("ms", "ms"),
        "Peak memory: host, fleet": at_start("megabytes", "MB"),
        "Build: host, fleet": ", ".join(f"{seconds:.1f} s" for seconds in build_seconds.values()),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--target", default="x86-64-all")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--trials", type=int, default=0)
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--turn", type=float, default=0.1, help="seconds for each library in a round")
    parser.add_argument("--rel-l2", type=float, default=2e-4, help="the error allowed; int8 models need 0.1")
    options = parser.parse_args()
    rows = []
    for folder in options.folders:
        with tempfile.TemporaryDirectory() as work:
            rows.append(compare(folder, Path(work), options))
    print(tables.table(rows))


if __name__ == "__main__":
    main()
