"""Training a cost model on a log, scoring it, and searching with it."""

import pytest

from benchmarks.generated_models import ConvNet, Transformer

PRODUCT = "g (float[48,96] x) => (float[48,80] y) { y = MatMul(x, w) }"


def test_a_model_trained_on_a_log_ranks_it_and_guides_a_search(tune, make_model, tmp_path):
    model = make_model(PRODUCT, {"w": (96, 80)})
    assert "no trials of these models" in tune.refuses("cost-model", "train", model, "-o", "own.model")
    tune.covers(model, "--trials", 40, "--strategy", "random", "--threads", 1)
    assert tune.json("cost-model", "train", model, "-o", "own.model") == {"tasks": 1, "trials": 40}
    assert tune.json("cost-model", "score", model, "--cost-model", "own.model")["pairs_in_order"] > 0.5
    assert tune.json("cost-model", "score", model, "--cost-model", "none")["pairs_in_order"] == 0
    assert tune.json(model, "--trials", 4, "--threads", 1, "--cost-model", "own.model")["trials"] == 4

    whole = (tmp_path / "own.model").read_bytes()
    (tmp_path / "old.model").write_bytes(whole.replace(b"model ", b"model 0", 1))
    assert "another version" in tune(model, "--trials", 0, "--cost-model", "old.model").stderr
    (tmp_path / "cut.model").write_bytes(whole[:-9])
    assert "cut.model: the file is cut short" in tune.refuses(model, "--cost-model", "cut.model")
    assert "not a cost model" in tune.refuses(model, "--cost-model", model)


@pytest.mark.parametrize("network", [ConvNet(1), Transformer(3)])
def test_generated_networks_are_valid(network, tune, tmp_path):
    (tmp_path / "model.onnx").write_bytes(network.build().SerializeToString())
    assert len(tune.json("db", "explain", "model.onnx")["tasks"]) > 8
