"""Shows how the pace of trials grows with the number of boards.

    python -m benchmarks.scaling MODEL.onnx [--boards 2 32] [--seconds 2] [--trials-each 20]

The boards are simulated: each is the tests' worker, which claims a machine of its own and sleeps through a trial. They
also check and time each kernel, on this machine's cores. The tuner is the real one.
"""

import argparse
import shlex
import subprocess
import tempfile
import time
from contextlib import closing
from datetime import datetime
from pathlib import Path
from sqlite3 import connect

from benchmarks import tables
from benchmarks.compare import TUNE


def measure(boards: int, options: argparse.Namespace) -> dict[str, str]:
    worker = shlex.join([str(TUNE.with_name("faulty_worker")), f"board={options.seconds}"])
    trials = boards * options.trials_each
    command = [TUNE, options.model.resolve(), "--threads=1", f"--trials={trials}", "--worker", worker]
    with tempfile.TemporaryDirectory() as work:
        start = time.perf_counter()
        subprocess.run([*command, f"--workers={boards}"], cwd=work, check=True, stdout=subprocess.DEVNULL)
        whole = time.perf_counter() - start
        with closing(connect(Path(work) / "tuning.db")) as log:
            first, last, count = log.execute("SELECT min(date), max(date), count(*) FROM records").fetchone()
    # The first record was written when its trial ended.
    searching = (datetime.fromisoformat(last) - datetime.fromisoformat(first)).total_seconds() + options.seconds
    ideal = count * options.seconds / boards
    return {
        "Boards": str(boards),
        "Trials": str(count),
        "First trial to last": f"{searching:.1f} s",
        "Of linear": f"{ideal / searching:.0%}",
        "Whole run": f"{whole:.1f} s",
        "Of linear, with the races": f"{ideal / whole:.0%}",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("--boards", type=int, nargs="+", default=[2, 32])
    parser.add_argument("--seconds", type=float, default=2)
    parser.add_argument("--trials-each", type=int, default=20)
    options = parser.parse_args()
    print(tables.table([measure(boards, options) for boards in options.boards]))


if __name__ == "__main__":
    main()
