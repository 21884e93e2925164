"""Gives Tilewright a minute and TVM's MetaSchedule half an hour, from nothing, and races their builds.

    python -m benchmarks.meta_schedule FOLDER... [--ours SECONDS] [--theirs SECONDS] [--work DIR]

FOLDER is as for scripts/bench. A finished run of MetaSchedule in the work folder is used again.
"""

import argparse
import contextlib
import json
import os
import pickle
import shutil
import signal
import statistics
import subprocess
import sys
from pathlib import Path
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Or ONNX Runtime reports its use to its makers.

import onnx
import onnxruntime as ort
from onnxruntime.tools.onnx_model_utils import make_input_shape_fixed

from benchmarks import tables
from benchmarks.compare import TUNE, read_inputs, shapes_text
from benchmarks.race import ROOT, BenchError, Entrant, python_with, race

# With a later apache-tvm-ffi, this TVM crashes when it logs its first task.
REQUIREMENTS = "apache-tvm==0.27.* apache-tvm-ffi==0.1.14.* onnx xgboost-cpu psutil cloudpickle tornado scipy"
ROUNDS = 11
TURN_SECONDS = 0.3


def fold_for_tvm(model_path: Path, inputs: dict[str, Any], folded_path: Path) -> None:
    """TVM's importer fails on the shape arithmetic of attention masks, so ONNX Runtime folds that away for it."""
    model = onnx.load(model_path)
    for name, array in inputs.items():
        make_input_shape_fixed(model.graph, name, list(array.shape))
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(folded_path)
    ort.InferenceSession(model.SerializeToString(), options, disabled_optimizers=["MatMulAddFusion"])


def run_meta_schedule(python: Path, work: Path, seconds: int, threads: int) -> None:
    """It has no time limit of its own, but logs each turn's trials as they end."""
    environment = Entrant.environment() | {"TVM_NUM_THREADS": str(threads)}
    command = [str(python), "-m", "benchmarks.tvm_peer", str(work), str(threads)]
    with (work / "messages.log").open("w") as log:
        process = subprocess.Popen(command, env=environment, stdout=log, stderr=log, process_group=0)
    try:
        with contextlib.suppress(subprocess.TimeoutExpired):
            raise BenchError(f"MetaSchedule ended early, with status {process.wait(seconds)}; see {log.name}")
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def measure(folder: Path, options: argparse.Namespace) -> dict[str, str]:
    python = python_with("tvm", REQUIREMENTS)
    inputs = read_inputs(folder / "model.onnx", folder / "test_data_set_0")
    work = options.work.resolve() / f"{folder.name}-{options.theirs}s-threads{options.threads}"
    if not (work / "finished").exists():
        shutil.rmtree(work, ignore_errors=True)
        work.mkdir(parents=True)
        (work / "model.onnx").symlink_to(folder.resolve() / "model.onnx")
        (work / "inputs").write_bytes(pickle.dumps(inputs))
        fold_for_tvm(work / "model.onnx", inputs, work / "folded.onnx")
        run_meta_schedule(python, work, options.theirs, options.threads)
        (work / "finished").touch()
    their_trials = len((work / "database_tuning_record.json").read_text().splitlines())

    (work / "tuning.db").unlink(missing_ok=True)
    command = [str(TUNE), "model.onnx", "--input-shapes", shapes_text(inputs), f"--threads={options.threads}"]
    command += [f"--time-budget={options.ours}", "--output=ours.so", "--json"]
    ours = json.loads(subprocess.check_output(command, cwd=work))
    entrants = {
        "MetaSchedule": Entrant(python, "tvm", work),
        "Tilewright": Entrant(Path(sys.executable), "tilewright", work / "ours.so"),
    }
    latencies, facts = race(entrants, work / "inputs", options.threads, ROUNDS, TURN_SECONDS)
    runs = {"MetaSchedule": (their_trials, options.theirs), "Tilewright": (ours["trials"], ours["seconds"])}
    row = {"Model": folder.name, "TVM": facts["MetaSchedule"]["version"]}
    for name, (trials, seconds) in runs.items():
        row[f"{name}, tuning"] = f"{trials} trials in {seconds:.0f} s ({trials / seconds:.3g} a second)"
        row[f"{name}, latency"] = tables.milliseconds(statistics.median(latencies[name]))
    speedups = tables.speedups({"latency_ms": latencies}, "Tilewright", ["MetaSchedule"])
    return row | {"Speed-up": tables.with_quartiles(speedups)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--ours", type=int, default=60)
    parser.add_argument("--theirs", type=int, default=1800)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--work", type=Path, default=ROOT / "build" / "meta-schedule")
    options = parser.parse_args()
    print(tables.table([measure(folder, options) for folder in options.folders]))


if __name__ == "__main__":
    main()
