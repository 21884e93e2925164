"""Random graphs against ONNX Runtime. For a long run, set TILEWRIGHT_RANDOM_GRAPHS to a range of seeds, as 0:5000."""

import os

import numpy as np
import onnx
import pytest

from frontend.random_graphs import generate
from frontend.random_nodes import GROWTHS

SEEDS = range(*map(int, os.environ.get("TILEWRIGHT_RANDOM_GRAPHS", "0:60").split(":")))


@pytest.mark.parametrize("seed", SEEDS)
def test_random_graph(seed, tune, tmp_path):
    model, inputs, expected = generate(seed, GROWTHS)
    onnx.save(model, tmp_path / "model.onnx")
    np.savez(tmp_path / "in.npz", **inputs)
    for passes in ([], ["--no-graph-passes"]):
        tune("run", "model.onnx", "--inputs", "in.npz", "--outputs", "out.npz", *passes)
        actual = np.load(tmp_path / "out.npz")
        for name, array in expected.items():
            where = f"{name} with {passes} in\n{onnx.printer.to_text(model)}"
            assert (actual[name].dtype, actual[name].shape) == (array.dtype, array.shape), where
            scale = np.abs(array.astype(float)).max(initial=1)
            np.testing.assert_allclose(actual[name], array, rtol=1e-3, atol=1e-4 * scale, err_msg=where)
