"""The time from `pip install` to the example's first result, for a user with an empty home folder and no compiler.

    python -m benchmarks.install WHEEL [--trials 200]

pip's cache is off, so the time includes the download of NumPy.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks import tables
from benchmarks.race import ROOT

SYSTEM_PYTHON = "/usr/bin/python3"
RUN = """
import numpy, tilewright as ort
ort.InferenceSession("convnet.so").run(None, {"image": numpy.ones((1, 3, 90, 90), numpy.float32)})
"""


def seconds(command: list[str | Path], folder: Path, environment: dict[str, str] | None = None) -> float:
    start = time.perf_counter()
    subprocess.run(command, cwd=folder, env=environment, stdout=sys.stderr, check=True)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("wheel", type=lambda text: Path(text).resolve())
    parser.add_argument("--trials", type=int, default=200)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        (work / "home").mkdir()
        shutil.copy(ROOT / "examples/convnet.onnx", work)
        subprocess.run([SYSTEM_PYTHON, "-m", "venv", "--without-pip", work / "venv"], check=True)
        user = {"HOME": f"{work}/home", "PATH": f"{work}/venv/bin"}
        pip: list[str | Path] = [sys.executable, "-m", "pip", "--python", work / "venv/bin/python", "--no-cache-dir"]
        steps = {
            "Install": seconds([*pip, "install", options.wheel], work),
            f"Tune for {options.trials} trials, and build": seconds(
                ["tune", "convnet.onnx", f"--trials={options.trials}", "-o", "convnet.so"], work, user
            ),
            "Run": seconds(["python", "-c", RUN], work, user),
        }
    steps["In all"] = sum(steps.values())
    size = {"Wheel": f"{options.wheel.stat().st_size / 1e6:.0f} MB"}
    print(tables.table([size | {step: f"{each:.1f} s" for step, each in steps.items()}]))


if __name__ == "__main__":
    main()
