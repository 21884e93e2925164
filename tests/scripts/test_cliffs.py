"""The benchmark that draws small graphs."""

import subprocess
import sys

import onnx
import pytest

from benchmarks.cliffs import drawn


@pytest.mark.parametrize("family", drawn.FAMILIES)
def test_a_family_draws_a_graph_that_imports_and_the_same_one_again(family, tune):
    model = drawn.draw(f"{family}-2", seed=1).model
    assert drawn.draw(f"{family}-2", seed=1).model == model
    onnx.save(model, tune.folder / "model.onnx")
    assert tune.json("inspect", "model.onnx")["outputs"]


def test_graphs_are_raced_and_listed(root):
    options = ["--only", "pooling", "--graphs", "2", "--rounds", "2", "--peer-python", sys.executable]
    result = subprocess.run([sys.executable, "-m", "benchmarks.cliffs.drawn", *options], cwd=root, capture_output=True)
    assert result.returncode == 0, result.stderr
    assert result.stdout.count(b"| pooling-") == 2
