"""Counts how often `tune regress` cries wolf, and how often it catches and blames a planted slowdown of a tenth.

    python benchmarks/nightly_noise.py [NIGHTS]

Every second night runs beside a busy process. Each night's library differs from the baseline in its metadata, so that
the race alone decides.
"""

import contextlib
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

TUNE = Path(__file__).resolve().parent.parent / "build" / "bin" / "tune"
LAYERS = 10
PLANTED = "layer6"
SHAPE = (1, 64, 28, 28)


def write_model(path: Path, night: int, planted: bool) -> None:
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
    model = helper.make_model(helper.make_graph(nodes, "chain", [x], [y], weights))
    helper.set_model_props(model, {"night": str(night)})
    onnx.save(model, path)


@contextlib.contextmanager
def busy_process() -> Iterator[None]:
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as process:
        try:
            yield
        finally:
            process.kill()


def run_night(folder: Path, night: int, planted: bool) -> dict[str, Any]:
    write_model(folder / "chain.onnx", night, planted)
    with busy_process() if night % 2 else contextlib.nullcontext():
        command = [str(TUNE), "regress", "suite.toml", "--json"]
        output = subprocess.run(command, cwd=folder, capture_output=True, text=True).stdout
    result: dict[str, Any] = json.loads(output)["models"][0]
    shown = {key: result.get(key) for key in ("verdict", "ratio", "ratio_interval", "rounds")}
    print(f"night {night}, {'planted' if planted else 'unchanged'}: {shown}", file=sys.stderr)
    return result


def main(nights: int) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "suite.toml").write_text('trials = 0\n[[model]]\npath = "chain.onnx"\n')
        run_night(folder, 0, planted=False)
        unchanged = [run_night(folder, night, planted=False) for night in range(1, nights + 1)]
        planted = [run_night(folder, night, planted=True) for night in range(1, nights + 1)]
    caught = [result for result in planted if result["verdict"] == "slower"]
    blamed = [result for result in caught if [kernel["node"] for kernel in result["slower_kernels"][:1]] == [PLANTED]]
    print(f"Unchanged: {sum(not result['passed'] for result in unchanged)} alarms in {nights} nights")
    print(f"Planted: caught in {len(caught)} of {nights} nights, and blamed on the right kernel in {len(blamed)}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 20)
