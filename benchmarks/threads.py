"""Shows how built libraries scale with threads, in float32 and under an error budget, against ONNX Runtime.

    python -m benchmarks.threads FOLDER... [--threads 1 2 4 8 16] [--max-error 1e-2] [--peer-python PYTHON]

The arithmetic is chosen once, on two threads. All schedules are the defaults for their number of threads.
"""

import argparse
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks import tables
from benchmarks.compare import TUNE, read_data_sets, read_inputs, shapes_text
from benchmarks.race import Entrant, peer_python, race

ROUNDS = 9
TURN_SECONDS = 0.1


def measure(folder: Path, work: Path, options: argparse.Namespace) -> Iterator[dict[str, str]]:
    model = folder / "model.onnx"
    inputs = read_inputs(model, folder / "test_data_set_0")
    unseen = work / "unseen"
    (work / "inputs").write_bytes(pickle.dumps(inputs))
    unseen.write_bytes(pickle.dumps(read_data_sets(model, sorted(folder.glob("unseen/test_data_set_*")))))

    def tune(*arguments: str | Path) -> None:
        command = [TUNE, *arguments, "--input-shapes", shapes_text(inputs)]
        subprocess.run(command, cwd=work, stdout=sys.stderr, check=True)

    budget = f"--max-error={options.max_error}"
    tune(model, budget, "--calibrate", folder / "calibration", "--trials=0", "--threads=2")
    peer = options.peer_python or peer_python("onnxruntime")
    entrants = {
        "ONNX Runtime": Entrant(peer, "onnxruntime", model, data_sets=unseen),
        "Float32": Entrant(Path(sys.executable), "tilewright", work / "float32.so", data_sets=unseen),
        "Under the budget": Entrant(Path(sys.executable), "tilewright", work / "narrow.so", data_sets=unseen),
    }
    for threads in options.threads:
        tune("build", model, f"--threads={threads}", "-o", "float32.so")
        tune("build", model, f"--threads={threads}", "-o", "narrow.so", budget)
        latencies, facts = race(entrants, work / "inputs", threads, ROUNDS, TURN_SECONDS)
        result = {"latency_ms": latencies, "engines": facts}
        yield {
            "Model": folder.name,
            "Threads": str(threads),
            **{name: tables.time_and_error(result, name) for name in entrants},
            "Float32 vs ONNX Runtime": tables.with_quartiles(tables.speedups(result, "Float32", ["ONNX Runtime"])),
            "Budget vs Float32": tables.with_quartiles(tables.speedups(result, "Under the budget", ["Float32"])),
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folders", nargs="+", type=lambda text: Path(text).resolve())
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2, 4, 8, 16])
    parser.add_argument("--max-error", default="1e-2")
    parser.add_argument("--peer-python", type=Path, help="one that has ONNX Runtime (default: install it from PyPI)")
    options = parser.parse_args()
    rows: list[dict[str, str]] = []
    for folder in options.folders:
        with tempfile.TemporaryDirectory() as work:
            rows.extend(measure(folder, Path(work), options))
    print(tables.table(rows))


if __name__ == "__main__":
    main()
