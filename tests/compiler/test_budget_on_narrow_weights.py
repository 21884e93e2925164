"""A budget's kernels quantise weights as they pack them, which for a narrow model is when its library starts."""

import numpy as np
import pytest

import tilewright

GRAPH = """g (float[1,128,14,14] x) => (float[1,128,14,14] y) {
    w = DequantizeLinear<axis=0>(steps, scales)
    y = Conv<pads=[1,1,1,1]>(x, w)
}"""


@pytest.fixture
def model(make_model):
    rng = np.random.default_rng(6)
    steps, scales = rng.integers(-127, 128, (128, 128, 3, 3), np.int8), rng.uniform(1e-4, 1e-3, 128).astype("f")
    return make_model(GRAPH, {"steps": steps, "scales": scales})


@pytest.mark.parametrize("arithmetic", ["int16", "int16-winograd2"])
def test_bytes_stay_bytes_under_a_wider_arithmetic(tune, model, add_trade, run_onnxruntime, arithmetic):
    add_trade(arithmetic)
    narrowed = tune.json("build", model, "--max-error", 1e-2, "-o", "m.so")
    assert narrowed["library_bytes"] < model.stat().st_size + 500_000
    assert b"pack_kernel" in (tune.folder / "m.so").read_bytes()
    inputs = {"x": np.random.default_rng(7).standard_normal((1, 128, 14, 14), np.float32)}
    (actual,) = tilewright.InferenceSession(tune.folder / "m.so").run(None, inputs)
    expected = run_onnxruntime(model, inputs)["y"]
    assert 1e-5 < np.linalg.norm(actual - expected) / np.linalg.norm(expected) < 2e-3
