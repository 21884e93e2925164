"""An accelerator keeps an error budget, and without one says how wrong it is. ONNX Runtime is the oracle."""

import json
import re

import numpy as np
import pytest

EAGER = ("--host-speed", "0.01")  # These models are too small to be worth a launch otherwise.
EDGE = ("--target", "edge16", *EAGER)
SAMPLES = ("--calibrate", "samples")


def normal(shape, seed):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


@pytest.fixture
def write_samples(tmp_path):
    def write(make, count=8):
        (tmp_path / "samples").mkdir(exist_ok=True)
        for seed in range(count):
            np.savez(tmp_path / f"samples/{seed}.npz", **make(seed))

    return write


@pytest.fixture
def outputs(tune, tmp_path):
    def run(inputs, library="model.so"):
        np.savez(tmp_path / "in.npz", **inputs)
        tune("run", library, "--inputs", "in.npz", "--outputs", "out.npz")
        return np.load(tmp_path / "out.npz")["y"]

    return run


@pytest.fixture
def error(outputs, run_onnxruntime):
    def measure(model, inputs, library="model.so"):
        expected = run_onnxruntime(model, inputs)["y"].astype(np.float64)
        return np.linalg.norm(outputs(inputs, library) - expected) / np.linalg.norm(expected)

    return measure


PRODUCTS = {
    "padded unsigned": (
        "g (float[2,20,9,11] x) => (float[] y) { r = Relu(x) y = Conv<pads=[1,2,1,0], strides=[2,1]>(r, w, b) }",
        {"w": (24, 20, 3, 3), "b": (24,)},
        {"x": (2, 20, 9, 11)},
    ),
    "depthwise": (
        "g (float[1,40,33] x) => (float[] y) { y = Conv<group=40, pads=[2,2]>(x, w) }",
        {"w": (40, 1, 5)},
        {"x": (1, 40, 33)},
    ),
    "grouped pointwise": (
        "g (float[n,36,5,7] x) => (float[] y) { y = Conv<group=2>(x, w, b) }",
        {"w": (70, 18, 1, 1), "b": (70,)},
        {"x": (3, 36, 5, 7)},
    ),
    "gemm": (
        "g (float[19,50] x) => (float[] y) { y = Gemm<transB=1, alpha=0.5, beta=2.0>(x, w, b) }",
        {"w": (33, 50), "b": (33,)},
        {"x": (19, 50)},
    ),
    "tokens": (
        "g (float[batch,tokens,48] x) => (float[] y) { r = Relu(x) y = MatMul(r, w) }",
        {"w": (48, 65)},
        {"x": (3, 71, 48)},
    ),
    "activations": (
        "g (float[2,3,17,40] x, float[3,40,21] z) => (float[] y) { y = MatMul(x, z) }",
        {},
        {"x": (2, 3, 17, 40), "z": (3, 40, 21)},
    ),
}


@pytest.mark.parametrize("product", PRODUCTS)
def test_each_half_removes_its_operands_error(tune, make_model, write_samples, error, product):
    graph, weights, shapes = PRODUCTS[product]
    model = make_model(graph, weights)

    def inputs(seed, factor=1.0):
        return {
            name: normal(shape, 2 * seed + k) * np.float32(factor) for k, (name, shape) in enumerate(shapes.items())
        }

    write_samples(inputs, 2)
    target = ("--target", "gemmini16", "--host-speed", "0.0001", "--max-error", "0.5")
    tune(model, *target, *SAMPLES, "--trials", 1)
    lines = [json.loads(line) for line in tune("db", "export").stdout.splitlines()]
    (layer,) = (line for line in lines if line.get("kind") == "layer")
    layer.pop("means", None)
    errors = {}
    for precision in ("int8-rows", "int16-inputs", "int16-weights", "int16"):
        layer["arithmetic"] = precision
        (tune.folder / "edited.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
        assert tune.json("build", model, *target, "--db", "edited.jsonl", "-o", "model.so")["offloaded_mac_share"] == 1
        # Far beyond the samples' range, which a calibrated step would clip.
        errors[precision] = error(model, inputs(9, 1000))
    assert errors["int8-rows"] < 0.015
    halves = errors["int16-inputs"] ** 2 + errors["int16-weights"] ** 2
    assert halves == pytest.approx(errors["int8-rows"] ** 2, rel=0.2)
    assert errors["int16"] < errors["int8-rows"] / 50


@pytest.fixture
def network(make_model, write_samples):
    graph = """g (float[1,8,16,16] x) => (float[1,24] y) {
        a = Conv<pads=[1,1,1,1]>(x, w1, b1)
        r = Relu(a)
        b = Conv<pads=[1,1,1,1]>(r, w2)
        s = Add(b, r)
        t = Relu(s)
        c = Conv<strides=[2,2]>(t, w3)
        f = Flatten(c)
        y = MatMul(f, m)
    }"""
    write_samples(lambda seed: {"x": normal((1, 8, 16, 16), seed)})
    weights = {"w1": (32, 8, 3, 3), "b1": (32,), "w2": (32, 32, 3, 3), "w3": (16, 32, 2, 2), "m": (1024, 24)}
    return make_model(graph, weights)


def test_a_smaller_budget_buys_more_precision(tune, network, error):
    unseen = [{"x": normal((1, 8, 16, 16), seed)} for seed in (100, 101)]
    cycles = []
    for budget in (0.2, 0.02, 1e-3, 1e-5):
        result = tune.json(network, *EDGE, "--max-error", budget, *SAMPLES, "--trials", 4, "-o", "model.so")
        assert result["error"]["measured"] <= budget
        assert max(error(network, inputs) for inputs in unseen) <= budget
        assert sum(result["arithmetic"].values()) == pytest.approx(1)
        assert result["offloaded_mac_share"] == (budget > 1e-5)
        layers = tune.json("inspect", network, *EDGE, "--max-error", budget)["precisions"]
        cycles.append(sum(layer["estimated_cycles"]["chosen"] for layer in layers))
    assert cycles == sorted(set(cycles))


def test_the_log_keeps_the_choice_with_its_scales(tune, network):
    budget = (*EDGE, "--max-error", 0.02)
    assert "--calibrate" in tune.refuses("build", network, *budget, "-o", "model.so")
    tune("build", network, *budget, *SAMPLES, "-o", "unlogged.so")
    tune(network, *budget, *SAMPLES, "--trials", 0)
    tune("db", "export", "-o", "log.jsonl")
    tune("build", network, *budget, "--db", "log.jsonl", "-o", "logged.so")
    assert (tune.folder / "logged.so").read_bytes() == (tune.folder / "unlogged.so").read_bytes()
    assert tune.json("verify", network, *budget, "--inputs", "samples/1.npz")["passed"]
    assert tune.json("verify", network, *budget, *SAMPLES)["passed"]
    tune("report", network, *budget, "-o", "report.html")
    assert "Cycles are estimates" in (tune.folder / "report.html").read_text()
    # Another partition has another error.
    assert "other layers offloaded" in tune.refuses("build", network, *budget, "--deny-op", "Conv", "-o", "model.so")
    assert "own scales" in tune.refuses("build", network, *budget, "--scales", "any.json", "-o", "model.so")


def test_a_choice_serves_inputs_of_other_sizes(tune, make_model, write_samples):
    model = make_model("g (float[n,48] x) => (float[n,32] y) { y = MatMul(x, w) }", {"w": (48, 32)})
    write_samples(lambda seed: {"x": normal((20 + seed, 48), seed)}, 2)
    budget = (*EDGE, "--max-error", 0.005)
    assert tune.json(model, *budget, *SAMPLES, "--trials", 0)["offloaded_mac_share"] == 1
    assert tune.json("verify", model, *budget, "--inputs", "samples/1.npz")["passed"]


def test_a_gemm_of_a_tensor_with_itself_keeps_its_attributes(tune, make_model, write_samples, error):
    model = make_model("g (float[24,24] x) => (float[24,24] y) { y = Gemm<transB=1, alpha=0.5>(x, x) }")
    write_samples(lambda seed: {"x": normal((24, 24), seed)}, 2)
    progress = tune(model, *EDGE, "--max-error", 1e-3, *SAMPLES, "--trials", 0, "-o", "model.so").stderr
    assert max(map(float, re.findall(r"has an error of (\S+)", progress))) < 0.05
    assert error(model, {"x": normal((24, 24), 5)}) < 1e-3


def test_a_sweep_keeps_a_budget_on_each_design(tune, network):
    budget = (*EAGER, "--max-error", 1e-3)
    rows = tune.json("sweep", network, "edge16", "gemmini16", *budget, *SAMPLES, "--trials", 2)["results"]
    built = [tune.json("inspect", network, "--target", row["hardware"], *budget)["cycles"] for row in rows]
    assert [row["cycles"] for row in rows] == built


def test_float32_hardware_has_nothing_to_trade(tune, network):
    assert "no narrower arithmetic" in tune.refuses(network, "--target", "gemmini4-fp32", "--max-error", 0.1, *SAMPLES)


@pytest.fixture
def uneven(make_model, write_samples):
    """A few channels of the input and of the hidden layer are large, and their weights small."""
    sizes = np.where(np.arange(64) % 16 == 0, 40, 1).astype(np.float32)
    weights = {"w1": normal((64, 64), 1) / sizes[:, None] * sizes / 8, "w2": normal((64, 32), 2) / sizes[:, None] / 8}

    def inputs(seed):
        return {"x": normal((200, 64), seed + 10) * sizes}

    write_samples(inputs)
    graph = "g (float[200,64] x) => (float[200,32] y) { a = Gemm(x, w1, b1) r = Relu(a) y = MatMul(r, w2) }"
    return make_model(graph, weights | {"b1": (64,)}), inputs(50)


@pytest.mark.parametrize("target", ["edge16", "gemmini16"])
def test_smoothing_costs_no_cycles(tune, uneven, error, target):
    model, unseen = uneven
    options = ("--target", target, *EAGER)
    result = tune.json(model, *options, "--max-error", 0.8, *SAMPLES, "--trials", 0, "-o", "model.so")
    assert result["arithmetic"] == {"int8-smoothed": 1}
    assert result["cycles"]["default"] == tune.json("inspect", model, *options)["cycles"]["default"]
    assert error(model, unseen) < 0.2


def test_without_a_budget_a_build_fails_past_the_limit_of_verify(tune, uneven, error):
    model, unseen = uneven
    message = tune.refuses("build", model, *EDGE, *SAMPLES, "-o", "model.so")
    assert "on 2 samples held back" in message
    assert "--max-error" in message
    assert not (tune.folder / "model.so").exists()
    tune("inspect", model, *EDGE, *SAMPLES, "--scales", "scales.json")
    tune("build", model, *EDGE, "--scales", "scales.json", "-o", "model.so")
    assert error(model, unseen) > 0.2


def test_a_calibrated_build_reports_its_error_on_samples_that_did_not_calibrate_it(tune, network, error):
    reported = tune.json("build", network, *EDGE, *SAMPLES, "-o", "model.so")["error"]
    held_back = [dict(np.load(tune.folder / f"samples/{seed}.npz")) for seed in (3, 7)]
    assert reported["held_back_samples"] == 2
    assert reported["measured"] == pytest.approx(max(error(network, inputs) for inputs in held_back), rel=1e-3)
    np.savez(tune.folder / "samples/7.npz", x=held_back[1]["x"] * 10)
    assert "the limit is 0.1" in tune.refuses("build", network, *EDGE, *SAMPLES, "-o", "model.so")


def test_a_nan_reaches_only_its_own_row_of_a_wide_layer(tune, make_model, write_samples, outputs):
    model = make_model("g (float[20,48] x) => (float[20,32] y) { y = MatMul(x, w) }", {"w": (48, 32)})
    write_samples(lambda seed: {"x": normal((20, 48), seed)}, 2)
    built = tune.json("build", model, *EDGE, "--max-error", 1e-3, *SAMPLES, "-o", "model.so")
    assert built["offloaded_mac_share"] == 1
    x = normal((20, 48), 5)
    x[3, 7], x[4, 0], x[5] = np.nan, np.inf, 0
    y = outputs({"x": x})
    assert [row for row in range(20) if not np.isfinite(y[row]).all()] == [3, 4]
    assert not y[5].any()
