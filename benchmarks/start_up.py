"""The time to the first result and the peak memory of a fresh process, for the libraries that scripts/bench left.

    python -m benchmarks.start_up FOLDER... [--threads N] [--trials N]

The time runs from before the engine is imported, with the files in the system's cache. The memory is the most that
was resident after three runs, Python and NumPy included. Each figure is the median of alternating rounds.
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
from benchmarks.compare import read_inputs
from benchmarks.race import ROOT, Entrant, peer_python

ROUNDS = 5


def start(entrant: Entrant, inputs: Path, threads: int) -> dict[str, float]:
    command = [*entrant.command(inputs, threads), "--once"]
    return dict(json.loads(subprocess.check_output(command, env=entrant.environment())))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--trials", type=int, default=2000, help="of the run of scripts/bench; 0 for --untuned")
    parser.add_argument("--work", type=Path, default=ROOT / "build" / "bench")
    options = parser.parse_args()
    library = f"trials{options.trials}/tuned.so" if options.trials else "untuned/untuned.so"

    rows = []
    for folder in options.folders:
        model = folder / "model.onnx"
        built = options.work / folder.name / f"threads{options.threads}-{library}"
        entrants = {
            "ONNX Runtime": Entrant(peer_python("onnxruntime"), "onnxruntime", model),
            "Tilewright": Entrant(Path(sys.executable), "tilewright", built),
        }
        with tempfile.NamedTemporaryFile() as file:
            inputs = Path(file.name)
            inputs.write_bytes(pickle.dumps(read_inputs(model, folder / "test_data_set_0")))
            rounds = [
                {name: start(one, inputs, options.threads) for name, one in entrants.items()} for _ in range(ROUNDS)
            ]
        row = {"Model": folder.name}
        for key, title, unit in (("ms", "first result", "ms"), ("megabytes", "peak memory", "MB")):
            for name in entrants:
                row[f"{name}, {title}"] = f"{statistics.median(each[name][key] for each in rounds):.0f} {unit}"
        rows.append(row)
    print(tables.table(rows))


if __name__ == "__main__":
    main()
