"""`tune verify` tries more than smooth floats."""

import numpy as np

NAMES = ["reference", "reference, zeros and ones", "reference, sparse data", "reference, an outlier"]


def verdicts(tune, *arguments, status=0):
    return {data["name"]: data["passed"] for data in tune.json("verify", *arguments, status=status)["data_sets"]}


def test_an_ordinary_network_passes_on_every_pattern(tune, small_model):
    assert verdicts(tune, small_model) == dict.fromkeys(NAMES, True)


def test_given_inputs_are_not_varied(tune, small_model):
    np.savez(tune.folder / "in.npz", x=np.ones((1, 3, 9, 9), np.float32))
    assert verdicts(tune, small_model, "--inputs", "in.npz") == {"reference": True}


def test_it_finds_what_only_zeros_and_ones_show(tune, make_model):
    """In float32, tenths do not add up to what they do in double. Smooth data never comes near the difference."""
    graph = """g (float[64,100] x) => (bool[64,1] y) {
        tenths = Mul(x, tenth) total = ReduceSum(tenths, last) y = Equal(total, five)
    }"""
    model = make_model(
        graph, {"tenth": np.array(0.1, np.float32), "five": np.array(5.1, np.float32), "last": np.array([1])}
    )
    found = verdicts(tune, model, status=1)
    assert found["reference"]
    assert not found["reference, zeros and ones"]


def test_a_pattern_that_the_model_refuses_is_left_out(tune, make_model):
    graph = "g (float[50] x) => (float[50] y) { at = Cast<to=7>(x) y = Gather(table, at) }"
    result = tune("verify", make_model(graph, {"table": (3,)}))
    assert "refuses an outlier" in result.stderr
    assert "sparse data" in result.stdout
