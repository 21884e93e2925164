"""Logs are filed under keys. If this test fails, a change would orphan every user's log."""

import json
import os
from pathlib import Path

import numpy as np

PINNED = Path(__file__).parent / "keys.json"

UNTUNED = ["--db", "none.db", "--target", "x86-64-v3", "--opt-shapes", "tokens:4x32"]

LAYERS = """g (float[1,16,8,8] image, float[n,32] tokens) => (float[1,16,4,4] pooled, float[n,32] y) {
    conv = Conv<pads=[1,1,1,1]>(image, w, b)
    relu = Relu(conv)
    pooled = MaxPool<kernel_shape=[2,2], strides=[2,2]>(relu)
    product = MatMul(tokens, m)
    tanh = Tanh(product)
    normal = LayerNormalization(tanh, scale)
    y = Softmax(normal)
}"""


# The kinds of task that the passes fuse or rewrite most.
FUSED = """g (float[1,8,9,9] image, float[2,6,4] q, float[2,4,6] k, float[2,6,4] v, uint8[3,8] bytes)
          => (float[1,16,9,9] depthwise, float[2,6,4] attended, float[3,8] dense) {
    expanded = Conv(image, pointwise)
    depthwise = Conv<pads=[1,1,1,1], group=16>(expanded, window)
    scores = MatMul(q, k)
    weights = Softmax(scores)
    attended = MatMul(weights, v)
    real = DequantizeLinear(bytes, step)
    matrix = DequantizeLinear(codes, step)
    dense = MatMul(real, matrix)
}"""


def test_keys_have_not_changed(tune, make_model):
    """Until the first release, TILEWRIGHT_PIN_KEYS=1 accepts new keys."""
    model = make_model(LAYERS, {"w": (16, 16, 3, 3), "b": (16,), "m": (32, 32), "scale": (32,)})
    tune(model, "--opt-shapes", "tokens:4x32", "--trials", 0)
    lines = [json.loads(line) for line in tune("db", "export").stdout.splitlines()]
    (selection,) = (line for line in lines if line.get("kind") == "selection")
    constants = {"codes": np.arange(64, dtype=np.int8).reshape(8, 8), "step": np.array(0.031417, np.float32)}
    fused = make_model(FUSED, {"pointwise": (16, 8, 1, 1), "window": (16, 1, 3, 3), **constants}, path="fused.onnx")
    keys = {
        "fused": [task["workload"] for task in tune.json("db", "explain", fused, *UNTUNED[:4])["tasks"]],
        "graph": [selection["structure"], selection["sizes"]],
        "workloads": [task["workload"] for task in tune.json("db", "explain", model, *UNTUNED)["tasks"]],
    }
    if os.environ.get("TILEWRIGHT_PIN_KEYS"):
        PINNED.write_text(json.dumps(keys, indent=2) + "\n")
    assert keys == json.loads(PINNED.read_text())
