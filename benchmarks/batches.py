"""Races a batch of 8 against a batch of 1, both untuned unless --trials is given.

    python -m benchmarks.batches FOLDER... [--threads N] [--trials N]

A model that was exported for a batch of 1 is opened up, which works unless its graph repeats that size.
"""

import argparse
import pickle
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx

from benchmarks import tables
from benchmarks.compare import TUNE, read_inputs, shapes_text
from benchmarks.race import Entrant, race

BATCH = 8
ROUNDS = 15
TURN_SECONDS = 0.2


def save_with_open_batch(source: Path, destination: Path) -> None:
    model = onnx.load(source)
    for value in (*model.graph.input, *model.graph.output):
        value.type.tensor_type.shape.dim[0].dim_param = "batch"
    del model.graph.value_info[:]
    onnx.save(model, destination)


def measure(folder: Path, work: Path, threads: int, trials: int) -> dict[str, str]:
    inputs = read_inputs(folder / "model.onnx", folder / "test_data_set_0")
    save_with_open_batch(folder / "model.onnx", work / "model.onnx")
    entrants = {}
    for batch in (1, BATCH):
        repeated = {name: np.repeat(array, batch, axis=0) for name, array in inputs.items()}
        (work / f"{batch}.pickle").write_bytes(pickle.dumps(repeated))
        shapes = shapes_text(repeated)
        action = ["model.onnx", f"--trials={trials}", f"--db={batch}.db"] if trials else ["build", "model.onnx"]
        command = [str(TUNE), *action, "-o", f"{batch}.so", "--input-shapes", shapes, f"--threads={threads}"]
        if subprocess.run(command, cwd=work, stdout=sys.stderr).returncode:
            return {"Batch 1": "its graph fixes the batch"}
        entrants[str(batch)] = Entrant(
            Path(sys.executable), "tilewright", work / f"{batch}.so", work / f"{batch}.pickle"
        )
    latencies, _ = race(entrants, work / "1.pickle", threads, ROUNDS, TURN_SECONDS)
    ratios = [many / one for one, many in zip(*latencies.values(), strict=True)]
    medians = {f"Batch {batch}": tables.milliseconds(statistics.median(each)) for batch, each in latencies.items()}
    return medians | {"Ratio": tables.with_quartiles(ratios)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--trials", type=int, default=0)
    options = parser.parse_args()
    rows = []
    for folder in options.folders:
        with tempfile.TemporaryDirectory() as work:
            rows.append({"Model": folder.name} | measure(folder, Path(work), options.threads, options.trials))
    print(tables.table(rows))


if __name__ == "__main__":
    main()
