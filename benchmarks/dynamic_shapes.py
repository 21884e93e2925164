"""Races one dynamic library against a fixed-shape one and ONNX Runtime, at its tuned size, half of it and twice it.

    python -m benchmarks.dynamic_shapes FOLDER DIMENSION... [--trials N]

FOLDER is as for scripts/bench. The named dimensions are the ones that are halved and doubled.
"""

import argparse
import pickle
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from benchmarks import tables
from benchmarks.compare import TUNE, read_inputs, shapes_text
from benchmarks.race import Entrant, peer_python, race

ROUNDS = 7
TURN_SECONDS = 0.3


def scaled(model: Path, inputs: dict[str, Any], dimensions: list[str], factor: float) -> dict[str, Any]:
    """The inputs with the named dimensions cut short, or repeated."""
    results = dict(inputs)
    for declared in onnx.load(model, load_external_data=False).graph.input:
        for axis, dimension in enumerate(declared.type.tensor_type.shape.dim):
            if dimension.dim_param in dimensions:
                array = results[declared.name]
                results[declared.name] = array.take(np.arange(int(array.shape[axis] * factor)), axis, mode="wrap")
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("dimensions", nargs="+")
    parser.add_argument("--trials", type=int, default=200, help="for each library; 0 for untuned ones")
    parser.add_argument("--threads", type=int, default=2)
    options = parser.parse_args()
    model = options.folder / "model.onnx"
    inputs = read_inputs(model, options.folder / "test_data_set_0")
    shapes = shapes_text(inputs)

    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        entrants = {"ONNX Runtime": Entrant(peer_python("onnxruntime"), "onnxruntime", model)}
        for name, option in (("Dynamic", "--opt-shapes"), ("Fixed", "--input-shapes")):
            command = [model, "--trials", options.trials] if options.trials else ["build", model]
            command += [
                option,
                shapes,
                "--threads",
                options.threads,
                "--db",
                work / "log.db",
                "-o",
                work / f"{name}.so",
            ]
            subprocess.run([TUNE, *map(str, command)], check=True, stdout=sys.stderr)
            entrants[name] = Entrant(Path(sys.executable), "tilewright", work / f"{name}.so")

        rows = []
        for factor in (0.5, 1, 2):
            (work / "inputs").write_bytes(pickle.dumps(scaled(model, inputs, options.dimensions, factor)))
            runners = {name: entrant for name, entrant in entrants.items() if name != "Fixed" or factor == 1}
            latencies, _ = race(runners, work / "inputs", options.threads, ROUNDS, TURN_SECONDS)
            medians = {name: tables.milliseconds(statistics.median(rounds)) for name, rounds in latencies.items()}
            rows.append({"Size": f"{factor}x", **medians})
    print(tables.table(rows))


if __name__ == "__main__":
    main()
