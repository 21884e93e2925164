"""Which runs of a model with random operators give the same numbers, and how such a model is checked."""

import subprocess
import sys

import numpy as np
import pytest

import tilewright

NOISY = """g (float[2,16] x, int64 steps) => (y) {
    noise = RandomNormalLike SEED (x) start = Add(x, noise)
    last = Loop<body = b (int64 i, bool c, float[2,16] v) => (c, u) {
        jolt = RandomUniformLike SEED (v) u = Add(v, jolt) }>(steps, , start)
    y = MatMul(last, w) }"""
INPUTS = {"x": np.zeros((2, 16), np.float32), "steps": np.array(2)}


@pytest.fixture
def noisy(make_model):
    return lambda seed="": make_model(NOISY.replace("SEED", seed), {"w": (16, 16)})


@pytest.mark.parametrize(("seed", "distinct"), [("", 6), ("<seed=0.0>", 2)])
def test_only_a_seed_repeats_in_sessions_and_processes(seed, distinct, noisy, tune, tmp_path):
    tune("build", noisy(seed), "-o", "model.so")
    np.savez(tmp_path / "in.npz", **INPUTS)
    results = []
    for _ in range(2):
        session = tilewright.InferenceSession(tmp_path / "model.so")
        results += [session.run(None, INPUTS)[0].tobytes() for _ in range(2)]
        tune("run", "model.so", "--inputs", "in.npz", "--outputs", "y.npy")
        results.append(np.load(tmp_path / "y.npy").tobytes())
    assert len(set(results)) == distinct


FORKS = """
import os, numpy as np, tilewright
session = tilewright.InferenceSession("model.so", threads=1)
draw = lambda: session.run(None, dict(np.load("in.npz")))[0].sum()
draw()
for _ in range(3):
    if os.fork() == 0:
        print(draw(), flush=True)
        os._exit(0)
    os.wait()
print(draw())
"""


def test_each_fork_draws_its_own_numbers(noisy, tune, tmp_path, root, monkeypatch):
    tune("build", noisy(), "-o", "model.so")
    np.savez(tmp_path / "in.npz", **INPUTS)
    monkeypatch.setenv("PYTHONPATH", str(root / "python"))
    result = subprocess.run([sys.executable, "-c", FORKS], cwd=tmp_path, capture_output=True, check=True)
    assert len(set(result.stdout.split())) == 4


@pytest.mark.parametrize("seed", ["", "<seed=3.0>"])
def test_checks_compare_the_same_draws(seed, noisy, tune, tmp_path):
    model = noisy(seed)
    assert tune.json("verify", model, "--per-node")["passed"]
    (tmp_path / "suite.toml").write_text('trials = 0\nthreads = 1\n[[model]]\nname = "net"\npath = "model.onnx"\n')
    assert tune.json("regress", "suite.toml")["models"][0]["failures"] == []


def test_a_tuned_library_still_draws_afresh(noisy, tune, tmp_path):
    assert tune.json(noisy(), "--trials", 3, "-o", "model.so")["raced"]
    first, second = (tilewright.InferenceSession(tmp_path / "model.so").run(None, INPUTS)[0] for _ in range(2))
    assert not np.array_equal(first, second)
