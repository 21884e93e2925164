"""What `verify` and `regress` say when a quantised or float16 model misses the default tolerance."""

import numpy as np
import pytest

RNG = np.random.default_rng(4)
X = RNG.standard_normal((64, 32), np.float32)
WEIGHTS = [RNG.standard_normal((32, 32), np.float32) / 4 for _ in range(6)]
STEP = np.float32(0.125)


def quantised(make_model):
    """Its expected outputs have each threshold moved by a thousandth of a step."""
    layers = [
        f"p{k} = MatMul(v{k}, w{k}) q{k} = QuantizeLinear(p{k}, step, zero) "
        f"v{k + 1} = DequantizeLinear(q{k}, step, zero)"
        for k in range(6)
    ]
    weights = {f"w{k}": w for k, w in enumerate(WEIGHTS)} | {"step": STEP, "zero": np.int8(0)}
    y = X
    for w in WEIGHTS:
        y = np.clip(np.round(y @ w / STEP + np.float32(1e-3)), -128, 127) * STEP
    return make_model(f"g (float[64,32] v0) => (float[64,32] v6) {{ {' '.join(layers)} }}", weights), X, y


def halved(make_model):
    """Its expected outputs are rounded after each operator, as on a GPU."""
    layers = [f"v{k + 1} = MatMul(v{k}, w{k})" for k in range(6)]
    weights = {f"w{k}": w.astype(np.float16) for k, w in enumerate(WEIGHTS)}
    y = x = X.astype(np.float16)
    for w in weights.values():
        y = (y.astype(np.float32) @ w.astype(np.float32)).astype(np.float16)
    return make_model(f"g (float16[64,32] v0) => (float16[64,32] v6) {{ {' '.join(layers)} }}", weights), x, y


@pytest.mark.parametrize("make", [quantised, halved])
def test_the_advised_tolerance_passes(make, make_model, make_data_set, tune):
    model, x, y = make(make_model)
    data = make_data_set(model, {"v0": x}, {"v6": y})
    advice = tune.json("verify", model, "--test-data", data, status=1)["advice"]
    assert advice["finding"].startswith("rounding alone explains the difference: 'v6'")
    tune("verify", model, "--test-data", data, "--rel-l2", advice["rel_l2"])

    tune("build", model, "-o", "model.so")
    printed = tune("verify", "model.so", "--test-data", data, status=1).stdout
    assert "rounding alone may explain" in printed and "The tolerance that suits it is --rel-l2 " in printed
    assert "advice" not in tune.json("verify", model, "--test-data", data, "--atol", 1e-6, status=1)


@pytest.mark.parametrize(("make", "factor"), [(quantised, 1.08), (halved, 1.01), (halved, np.nan)])
def test_a_real_fault_is_not_put_down_to_rounding(make, factor, make_model, make_data_set, tune):
    model, x, y = make(make_model)
    data = make_data_set(model, {"v0": x}, {"v6": y * y.dtype.type(factor)})
    assert "advice" not in tune.json("verify", model, "--test-data", data, status=1)


def test_the_nightly_job_names_the_suites_setting(make_model, make_data_set, tune, tmp_path):
    model, x, y = halved(make_model)
    make_data_set(model, {"v0": x}, {"v6": y})
    (tmp_path / "suite.toml").write_text('trials = 0\n[[model]]\nname = "net"\npath = "model.onnx"\ntest_data = "."\n')
    printed = tune("regress", "suite.toml", status=1).stdout
    assert "rounding alone explains the difference" in printed and "`rel_l2 = 0.00" in printed
