"""The choice of arithmetics under an error budget. Nothing here depends on which of them is the fastest."""

import json

import numpy as np
import pytest

import tilewright

# The second product's result is the small difference of two large ones, so it is 300 times as sensitive as the first's.
GRAPH = """g (float[96,384] x) => (float[96,384] y) {
    [robust] a = MatMul(x, w)
    [sensitive] b = MatMul(x, v)
    exact = Mul(x, gain)
    difference = Sub(b, exact)
    y = Add(a, difference)
}"""
ROWS, WIDTH = 96, 384


@pytest.fixture
def weights():
    rng = np.random.default_rng(0)
    noise = (rng.standard_normal((2, WIDTH, WIDTH)) / np.sqrt(WIDTH)).astype(np.float32)
    return {"w": noise[0], "v": noise[1] + 300 * np.eye(WIDTH, dtype=np.float32), "gain": np.float32([300])}


@pytest.fixture
def model(make_model, weights, tmp_path):
    (tmp_path / "samples").mkdir()
    for number in range(6):
        np.save(tmp_path / f"samples/{number}.npy", draw(number))
    return make_model(GRAPH, weights)


def draw(seed):
    return np.random.default_rng([1, seed]).standard_normal((ROWS, WIDTH), np.float32)


def outputs(tune, weights, x):
    """Of the tuned library, and of the formula in doubles."""
    (actual,) = tilewright.InferenceSession(tune.folder / "tuned.so").run(None, {"x": x})
    wide = x.astype(np.float64)
    return actual, wide @ weights["w"] + wide @ weights["v"] - 300 * wide


def choose(tune, model, limit, *options):
    return tune.json(model, "--trials", 0, "--max-error", limit, "--calibrate", "samples", "-o", "tuned.so", *options)


def layers(tune):
    lines = map(json.loads, tune("db", "export").stdout.splitlines())
    return {line["node"]: line for line in lines if line.get("kind") == "layer"}


def test_a_sensitive_layer_stays_in_float32(tune, model, weights):
    result = choose(tune, model, 1e-3)
    assert layers(tune)["sensitive"]["arithmetic"] == "float32"
    assert result["error"]["measured"] <= 1e-3
    for scale in (1, 4, 1e20):
        actual, expected = outputs(tune, weights, draw(100) * np.float32(scale))
        assert np.linalg.norm(actual - expected) <= 1.25e-3 * np.linalg.norm(expected)


def test_the_samples_that_were_held_back_have_the_last_word(tune, model, weights):
    """Every layer is exact on zeros, so the half that the choice sees allows anything."""
    for number in (0, 2, 4):
        np.save(tune.folder / f"samples/{number}.npy", np.zeros((ROWS, WIDTH), np.float32))
    choose(tune, model, 1e-3)
    actual, expected = outputs(tune, weights, draw(100))
    assert np.linalg.norm(actual - expected) <= 1.25e-3 * np.linalg.norm(expected)


def test_the_cosine_holds_on_an_unseen_input(tune, model, weights):
    result = choose(tune, model, 1e-6, "--metric", "cosine")
    actual, expected = outputs(tune, weights, draw(100))
    assert result["error"]["metric"] == "cosine"
    assert 1 - np.vdot(actual, expected) / np.linalg.norm(actual.astype(float)) / np.linalg.norm(expected) <= 1.25e-6


def test_top1_holds_on_unseen_inputs(tune, model, weights):
    choose(tune, model, 0.03, "--metric", "top1")
    pairs = [outputs(tune, weights, draw(seed)) for seed in range(100, 120)]
    assert np.mean([actual.argmax(-1) != expected.argmax(-1) for actual, expected in pairs]) <= 1.25 * 0.03


def test_a_model_without_products_has_nothing_to_choose(tune, make_model, model):
    plain = make_model("g (float[96,384] x) => (float[96,384] y) { y = Neg(x) }", {})
    assert choose(tune, plain, 1e-2)["error"]["measured"] == 0
