"""If anything walked these chains' formulas as trees, their builds would never end."""

import numpy as np
import onnx
import pytest

from benchmarks.chains import CHAINS

DEPTH = 48


@pytest.mark.parametrize("name", CHAINS)
def test_a_long_chain_builds_into_a_small_library(name, tune, make_data_set):
    chain, rng = CHAINS[name], np.random.default_rng(0)
    inputs = {"t0": rng.random(chain.shape, np.float32)}
    if chain.has_further_inputs:
        inputs |= {f"x{k}": rng.random((1 if k % 5 == 0 else 3, 4), np.float32) for k in range(DEPTH)}
    model = tune.folder / "model.onnx"
    onnx.save(chain.model(DEPTH), model)
    assert tune.json("build", model, "-o", "model.so", timeout=120)["library_bytes"] < 2e6
    tune("verify", "model.so", "--test-data", make_data_set(model, inputs))
