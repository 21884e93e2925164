"""TVM's side of meta_schedule.py, for TVM's own Python: python -m benchmarks.tvm_peer WORK THREADS

It tunes WORK/folded.onnx for the arrays of WORK/inputs until it is killed. The passes are those of TVM's
`static_shape_tuning_pipeline`, with the packing of weights that its manual advises for CPUs.
"""

import pickle
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import onnx
import tvm
from tvm import relax
from tvm.relax.frontend.onnx import from_onnx
from tvm.s_tir import meta_schedule

# With the default of 64, the time could end before every task has had its first turn.
TRIALS_IN_A_TURN = 16


def host_target(threads: int) -> Any:
    return tvm.target.Target({"kind": "llvm", "mcpu": tvm.target.codegen.llvm_get_system_cpu(), "num-cores": threads})


def import_model(work: Path, inputs: dict[str, Any]) -> Any:
    """With the weights as constants, so that what depends on them alone is folded."""
    return from_onnx(onnx.load(work / "folded.onnx"), {name: list(array.shape) for name, array in inputs.items()})


def tune(work: Path, threads: int) -> None:
    target = host_target(threads)
    passes = relax.transform
    with target:
        module = tvm.transform.Sequential(
            [
                passes.DecomposeOpsForInference(),
                passes.CanonicalizeBindings(),
                relax.get_pipeline("zero"),
                passes.AttachAttrLayoutFreeBuffers(),
            ]
        )(import_model(work, pickle.loads((work / "inputs").read_bytes())))
    meta_schedule.relax_integration.tune_relax(
        module, {}, target, str(work), max_trials_global=1_000_000, num_trials_per_iter=TRIALS_IN_A_TURN
    )


def load(work: Path, inputs: dict[str, Any], threads: int) -> Callable[[], Any]:
    """Builds with the best schedules so far."""
    target = host_target(threads)
    pipeline = relax.get_pipeline(
        "static_shape_tuning", total_trials=0, target=target, work_dir=str(work), cpu_weight_prepack=True
    )
    machine = relax.VirtualMachine(tvm.compile(pipeline(import_model(work, inputs)), target=target), tvm.cpu())
    tensors = [tvm.runtime.tensor(array) for array in inputs.values()]
    return lambda: machine["main"](*tensors)


if __name__ == "__main__":
    tune(Path(sys.argv[1]), int(sys.argv[2]))
