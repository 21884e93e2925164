"""One engine of a race, in a process of its own.

    python engine.py ENGINE MODEL INPUTS THREADS [--once | --check DATA_SETS]

Once the model is loaded and warm, it prints its version and its error on the pickled data sets. Then, for each number
of seconds that it reads, it runs the model for that long and prints the median latency in milliseconds. A JSON list of
other arguments loads another model. If INPUTS holds a list, its entries take turns. It needs only NumPy and the engine.
With --once it prints the time to its first result and its peak memory, and ends.
"""

import contextlib
import functools
import itertools
import json
import math
import os
import pickle
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

Inputs = dict[str, Any]
Run = Callable[[Inputs], Sequence[Any]]  # Runs the model once, and returns its outputs.
Loaded = tuple[str, Run]  # With the engine's version.
DataSet = tuple[Inputs, list[Any]]  # With the right outputs.

LEAST_RUNS = 3


def load_tilewright(library: str, inputs: Inputs, threads: int) -> Loaded:
    import tilewright

    session = tilewright.InferenceSession(library, threads=threads)
    return "", functools.partial(session.run, None)


def load_onnxruntime(model: str, inputs: Inputs, threads: int, *, fixes_shapes: bool = True) -> Loaded:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Or ONNX Runtime reports its use to its makers.
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3

    def open_session(level: Any) -> Any:
        options.graph_optimization_level = level
        return ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])

    # Our library is built for fixed shapes, so ONNX Runtime gets to optimise for them too.
    for declared in open_session(ort.GraphOptimizationLevel.ORT_DISABLE_ALL).get_inputs() if fixes_shapes else []:
        for dimension, extent in zip(declared.shape, inputs[declared.name].shape, strict=False):
            if isinstance(dimension, str):
                options.add_free_dimension_override_by_name(dimension, extent)
    session = open_session(ort.GraphOptimizationLevel.ORT_ENABLE_ALL)
    return ort.__version__, functools.partial(session.run, None)


def load_provider(job: str, inputs: Inputs, threads: int) -> Loaded:
    """`job` is a JSON file with the model, and the provider's options."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime as ort

    import onnxruntime_ep_tilewright as plugin

    given = json.loads(Path(job).read_text())
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    ort.register_execution_provider_library("tilewright", plugin.get_library_path())
    devices = [device for device in ort.get_ep_devices() if device.ep_name == plugin.get_ep_name()]
    options.add_provider_for_devices(devices, given["options"])
    session = ort.InferenceSession(given["model"], options, enable_fallback=False)
    return ort.__version__, functools.partial(session.run, None)


def load_openvino(model: str, inputs: Inputs, threads: int, **hints: str) -> Loaded:
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # Or importing would report to its makers.
    import openvino

    core = openvino.Core()
    network = core.read_model(model)
    network.reshape({name: list(array.shape) for name, array in inputs.items()})
    settings = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": threads, "ENABLE_HYPER_THREADING": True}
    request = core.compile_model(network, "CPU", settings | hints).create_infer_request()
    version = openvino.__version__.split("-")[0]
    return version, lambda given: request.infer(given, share_inputs=True, share_outputs=True)


def load_tvm(work: str, inputs: Inputs, threads: int) -> Loaded:
    os.environ["TVM_NUM_THREADS"] = str(threads)
    import tvm

    from benchmarks import tvm_peer

    with contextlib.redirect_stdout(sys.stderr):
        run = tvm_peer.load(Path(work), inputs, threads)
    return tvm.__version__, lambda _: [run()]  # Its inputs are bound, so it can be timed but not checked.


LOADERS: dict[str, Callable[..., Loaded]] = {
    "tilewright": load_tilewright,
    "onnxruntime": load_onnxruntime,
    "provider": load_provider,
    "openvino": functools.partial(load_openvino, INFERENCE_PRECISION_HINT="f32"),
    "openvino-default": load_openvino,  # It computes in bfloat16 on a CPU that has it.
    "tvm": load_tvm,
}


def relative_l2(actual: Any, expected: Any) -> float:
    if actual.shape != expected.shape or not np.array_equal(np.isfinite(actual), finite := np.isfinite(expected)):
        return math.inf
    right = expected[finite].astype(np.float64)
    distance, norm = float(np.linalg.norm(actual[finite] - right)), float(np.linalg.norm(right))
    return distance / norm if norm else math.inf if distance else 0.0


def worst_error(run: Run, data_sets: list[DataSet]) -> float:
    """The largest relative L2 error of a float output, or of any output if none is of floats."""
    worst = 0.0
    for inputs, expected in data_sets:
        actual = run(inputs)
        kinds = "f" if any(right.dtype.kind == "f" for right in expected) else "iub"
        for position, right in enumerate(expected):
            if right.dtype.kind in kinds:
                worst = max(worst, relative_l2(actual[position], right))
    return worst


def median_milliseconds(run: Callable[[], object], seconds: float) -> float:
    run()  # Another engine has just had the caches.
    samples: list[float] = []
    end = time.perf_counter() + seconds
    while len(samples) < LEAST_RUNS or time.perf_counter() < end:
        start = time.perf_counter()
        run()
        samples.append(time.perf_counter() - start)
    return 1e3 * statistics.median(samples)


def start_up(engine: str, model: str, inputs: Inputs, threads: int) -> dict[str, float]:
    start = time.perf_counter()
    # Fixing ONNX Runtime's shapes takes a second session, which would count against it.
    _, run = LOADERS[engine](model, inputs, threads, **({"fixes_shapes": False} if engine == "onnxruntime" else {}))
    run(inputs)
    seconds = time.perf_counter() - start
    for _ in range(LEAST_RUNS - 1):
        run(inputs)
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return {"ms": 1e3 * seconds, "megabytes": int(status["VmHWM"].split()[0]) * 1024 / 1e6}


def warmed_up(engine: str, model: str, inputs: str, threads: str, *flags: str) -> Callable[[], object]:
    arrays = pickle.loads(Path(inputs).read_bytes())
    stream = itertools.cycle(arrays) if isinstance(arrays, list) else None
    version, run = LOADERS[engine](model, next(stream) if stream else arrays, int(threads))
    error = worst_error(run, pickle.loads(Path(flags[-1]).read_bytes())) if "--check" in flags else None
    timed: Callable[[], object] = (lambda: run(next(stream))) if stream else functools.partial(run, arrays)
    median_milliseconds(timed, 0)
    print(json.dumps({"version": version, "rel_l2": error}), flush=True)
    return timed


def main(engine: str, model: str, inputs: str, threads: str, *flags: str) -> None:
    if "--once" in flags:
        print(json.dumps(start_up(engine, model, pickle.loads(Path(inputs).read_bytes()), int(threads))))
        return
    timed = warmed_up(engine, model, inputs, threads, *flags)
    for request in map(json.loads, sys.stdin):
        if isinstance(request, list):
            timed = warmed_up(*request)
        else:
            print(median_milliseconds(timed, request), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
