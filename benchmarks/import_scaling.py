"""Shows how the time and memory of importing and optimising a graph grow with its nodes.

python -m benchmarks.import_scaling
"""

import os
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from benchmarks import tables
from benchmarks.compare import TUNE

WIDTH = 16


def residual_chain(node_count: int) -> onnx.ModelProto:
    """Blocks of five nodes over a symbolic batch, each with weights and shape arithmetic of its own."""
    nodes, weights = [], []
    for block in range(node_count // 5):
        x, w, product, active, total, shape = (f"{name}{block}" for name in ("x", "w", "p", "a", "t", "s"))
        weights.append(numpy_helper.from_array(np.full((WIDTH, WIDTH), block, np.float32), w))
        nodes += [
            helper.make_node("MatMul", [x, w], [product]),
            helper.make_node("Relu", [product], [active]),
            helper.make_node("Add", [active, x], [total]),
            helper.make_node("Shape", [x], [shape]),
            helper.make_node("Reshape", [total, shape], [f"x{block + 1}"]),
        ]
    first, last = (
        helper.make_tensor_value_info(f"x{block}", onnx.TensorProto.FLOAT, ["batch", WIDTH])
        for block in (0, node_count // 5)
    )
    graph = helper.make_graph(nodes, "chain", [first], [last], weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])


def main() -> None:
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for node_count in (2_000, 5_000, 10_000, 20_000):
            model = Path(folder) / "model.onnx"
            onnx.save(residual_chain(node_count), model)
            start = time.perf_counter()
            process = subprocess.Popen([TUNE, "inspect", model], stdout=subprocess.DEVNULL, cwd=folder)
            _, process.returncode, usage = os.wait4(process.pid, 0)
            if process.returncode != 0:
                raise SystemExit(f"tune inspect failed on {node_count} nodes")
            seconds, megabytes = time.perf_counter() - start, usage.ru_maxrss / 1024
            rows.append({"Nodes": f"{node_count:,}", "Time": f"{seconds:.2f} s", "Memory": f"{megabytes:.0f} MB"})
    print(tables.table(rows))


if __name__ == "__main__":
    main()
