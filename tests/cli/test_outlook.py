"""What the commands say about how much is left to gain."""

import pytest

LAYERS = """g (float[1,64,28,28] x) => (y) {
    good = Conv(x, w) sparse = Conv<group=32, pads=[2,2,2,2]>(good, v) y = Conv(sparse, u) }"""


@pytest.fixture
def model(make_model):
    return make_model(LAYERS, {"w": (64, 64, 1, 1), "v": (96, 2, 5, 5), "u": (64, 96, 1, 1)})


def test_inspect_and_build_name_the_layer_furthest_from_the_limit(tune, model):
    limit = tune.json("inspect", model)["limit"]
    assert limit["basis"] == "estimate"
    assert limit["furthest"][0]["node"] == "make_sparse"
    assert 0 < limit["furthest"][0]["share_of_limit"] < limit["share"] < 1
    assert tune.json("build", model, "-o", "model.so")["limit"] == limit
    assert "of this CPU's limit" in tune("build", model, "-o", "model.so").stdout


def test_a_run_without_trials_says_that_it_gained_nothing(tune, model):
    printed = tune(model, "--trials", 0, "--time-budget", "1ms").stdout
    assert "Tuning gained nothing in so few trials; try --trials 60" in printed
    assert tune.json("inspect", model)["limit"]["basis"] == "race"


def test_a_profile_has_the_sizes_that_ran(tune, make_model):
    tune("build", make_model("g (float[n,40] x) => (y) { y = MatMul(x, w) }", {"w": (40, 24)}), "-o", "model.so")
    printed = tune("bench", "model.so", "--input-shapes", "x:37x40", "--profile").stdout
    assert "37x24" in printed
