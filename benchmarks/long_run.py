"""Shows whether the time of a trial and the tuner's memory stay flat over a long run.

    python -m benchmarks.long_run FOLDER [--trials 20000]

FOLDER is as for scripts/bench. Each row is a tenth of the trials.
"""

import argparse
import re
import subprocess
import tempfile
import time
from pathlib import Path

from benchmarks import tables
from benchmarks.compare import TUNE, read_inputs, shapes_text

ROWS = 10


def resources(process: int) -> dict[str, str]:
    folder = Path("/proc") / str(process)
    status = dict(line.split(":", 1) for line in (folder / "status").read_text().splitlines())
    return {
        "Resident": f"{int(status['VmRSS'].split()[0]) * 1024 / 1e6:.0f} MB",
        "Threads": status["Threads"].strip(),
        "Open files": str(len(list((folder / "fd").iterdir()))),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--trials", type=int, default=20000)
    options = parser.parse_args()
    model = options.folder.resolve() / "model.onnx"
    shapes = shapes_text(read_inputs(model, options.folder / "test_data_set_0"))
    command = [str(TUNE), str(model), "--input-shapes", shapes, f"--trials={options.trials}"]

    rows: list[dict[str, str]] = []
    earlier: tuple[int, float] | None = None
    with (
        tempfile.TemporaryDirectory() as work,
        subprocess.Popen(command, cwd=work, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as tuner,
    ):
        assert tuner.stderr
        for progress in filter(None, (re.match(r"(\d+)/\d+ trials", line) for line in tuner.stderr)):
            trials, now = int(progress[1]), time.perf_counter()
            earlier = earlier or (trials, now)
            if trials >= (len(rows) + 1) * options.trials / ROWS and trials > earlier[0]:
                pace = tables.milliseconds(1e3 * (now - earlier[1]) / (trials - earlier[0]))
                rows.append({"Trials": str(trials), "A trial": pace} | resources(tuner.pid))
                earlier = trials, now
    if tuner.returncode:
        raise SystemExit(f"tune ended with status {tuner.returncode}")
    print(tables.table(rows))


if __name__ == "__main__":
    main()
