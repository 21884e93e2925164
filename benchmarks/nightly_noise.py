"""Counts how often `tune regress` cries wolf, and how often it catches and blames a planted slowdown of a tenth.

    python benchmarks/nightly_noise.py [--only unchanged|planted] [--nights 20]

Every second night runs beside a busy process. The model's metadata changes each night, so that no library has the
baseline's bytes and the race alone decides.
"""

import argparse
import collections
import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Or ONNX Runtime reports its use to its makers.

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

ROOT = Path(__file__).resolve().parent.parent
LAYERS = 10
PLANTED = "layer6"
SHAPE = (1, 64, 28, 28)

Result = dict[str, Any]


def chain(planted: bool) -> onnx.ModelProto:
    """Ten equal convolutions. The planted slowdown doubles the window, and so the work, of one."""
    rng = np.random.default_rng(0)
    nodes, weights, last = [], [], "x"
    for name in (f"layer{index}" for index in range(LAYERS)):
        width = 8 if planted and name == PLANTED else 4
        weight = rng.normal(0, (SHAPE[1] * 2 * width) ** -0.5, (SHAPE[1], SHAPE[1], 2, width)).astype(np.float32)
        weights.append(numpy_helper.from_array(weight, f"{name}.weight"))
        nodes.append(helper.make_node("Conv", [last, f"{name}.weight"], [name], name, auto_pad="SAME_UPPER"))
        last = name
    x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, SHAPE) for name in ("x", last))
    graph = helper.make_graph(nodes, "chain", [x], [y], weights)
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 17)])


def write_test_data(folder: Path, model: onnx.ModelProto) -> None:
    """From ONNX Runtime, because the reference interpreter would take longer than the rest of a night."""
    session = onnxruntime.InferenceSession(model.SerializeToString())
    (port,) = session.get_inputs()
    x = np.random.default_rng(0).standard_normal(port.shape, dtype=np.float32)
    (y,) = session.run(None, {port.name: x})
    (folder / "test_data_set_0").mkdir(exist_ok=True)
    for name, array in (("input_0.pb", x), ("output_0.pb", y)):
        onnx.save_tensor(numpy_helper.from_array(array), folder / "test_data_set_0" / name)


@contextlib.contextmanager
def busy_process() -> Iterator[None]:
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as process:
        try:
            yield
        finally:
            process.kill()


def run_night(folder: Path, model: onnx.ModelProto, night: int) -> Result:
    helper.set_model_props(model, {"night": str(night)})
    onnx.save(model, folder / "model.onnx")
    with busy_process() if night % 2 else contextlib.nullcontext():
        command = [str(ROOT / "build/bin/tune"), "regress", "suite.toml", "--json"]
        output = subprocess.run(command, cwd=folder, capture_output=True, text=True).stdout
    result: Result = json.loads(output)["models"][0]
    shown = {key: result.get(key) for key in ("verdict", "ratio", "ratio_interval", "rounds", "seconds", "failures")}
    print(f"night {night}: {shown}", file=sys.stderr)
    return result


def run_nights(first: onnx.ModelProto, later: onnx.ModelProto, trials: int, nights: int) -> list[Result]:
    """The results of the nights that follow the one that makes the baseline."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "suite.toml").write_text(f'trials = {trials}\n[[model]]\npath = "model.onnx"\ntest_data = "."\n')
        write_test_data(folder, first)
        run_night(folder, first, 0)
        write_test_data(folder, later)
        return [run_night(folder, later, night) for night in range(1, nights + 1)]


def count_false_alarms(nights: int) -> None:
    """The example, tuned a little further each night."""
    model = onnx.load(ROOT / "examples/convnet.onnx")
    results = run_nights(model, model, trials=20, nights=nights)
    verdicts = dict(collections.Counter(result["verdict"] for result in results))
    print(f"Unchanged: {sum(not result['passed'] for result in results)} alarms in {nights} nights; {verdicts}")


def count_catches(nights: int) -> None:
    """Without tuning, which would win back a part of the slowdown."""
    results = run_nights(chain(planted=False), chain(planted=True), trials=0, nights=nights)
    caught = [result for result in results if result["verdict"] == "slower"]
    blamed = [result for result in caught if [kernel["node"] for kernel in result["slower_kernels"][:1]] == [PLANTED]]
    print(
        f"Planted (median ratio {statistics.median(result['ratio'] for result in results):.3f}): "
        f"caught in {len(caught)} of {nights} nights, and blamed on the right kernel in {len(blamed)}"
    )


if __name__ == "__main__":
    series = {"unchanged": count_false_alarms, "planted": count_catches}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", choices=series)
    parser.add_argument("--nights", type=int, default=20)
    arguments = parser.parse_args()
    for chosen in [arguments.only] if arguments.only else series:
        series[chosen](arguments.nights)
