"""Dimensions that share a name are equal only where an operator needs that."""

import numpy as np
import pytest
from oracle_models import Model, integers

ATTENTION = """(float[batch,LENGTH,8] own, float[batch,sequence,8] other, float[batch,1,sequence] mask) => (y) {
    k = Transpose<perm=[0,2,1]>(other) s = MatMul(own, k) m = Add(s, mask) p = Softmax(m) y = MatMul(p, other) }"""

MODELS = {
    "cross_attention": Model(
        ATTENTION.replace("LENGTH", "sequence"),
        [[(b, q, 8), (b, k, 8), (b, 1, k)] for b, q, k in [(2, 3, 5), (1, 4, 4)]],
    ),
    "both_sides_of_an_image": Model(
        "(float[1,2,side,side] x) => (y) { y = Conv(x, w) }", [[(1, 2, 5, 9)], [(1, 2, 4, 4)]], {"w": (3, 2, 3, 3)}
    ),
    "a_mask_covers_the_past_too": Model(
        "(float[n] new, float[past] old, float[n] mask) => (y) { all = Concat<axis=0>(old, new) y = Mul(all, mask) }",
        [[(2,), (3,), (5,)], [(4,), (0,), (4,)]],
    ),
    "every_dimension_has_one_name": Model(
        "(float[d,d] a, float[d,d] b, int64[d] at) => (y) { c = MatMul(a, b) y = Gather(c, at) }",
        [[(2, 3), (3, 4), integers(1, 0, 1, 1, 0)]],
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", MODELS)
def test_one_name_serves_different_sizes(name, make_model, make_data_set, tune):
    MODELS[name].check(make_model, make_data_set, tune)


def test_options_take_the_name_for_all_its_dimensions(make_model, tune):
    model = MODELS["cross_attention"].save(make_model)
    assert "taking batch=1, sequence=128 as typical" in tune("inspect", model).stderr
    assert all(" 1x7x" in task["label"] for task in tune.json("inspect", model, "--opt-dim", "sequence=7")["tasks"])
    fixed = tune.json("inspect", model, "--dim", "sequence=7,batch=2")["inputs"]
    assert [port["type"] for port in fixed] == ["float32[2,7,8]", "float32[2,7,8]", "float32[2,1,7]"]


def test_a_library_shows_the_models_names_and_takes_different_sizes(make_model, tune):
    tune("build", MODELS["cross_attention"].save(make_model), "-o", "model.so")
    assert [port["type"] for port in tune.json("inspect", "model.so")["inputs"]][:2] == [
        "float32[batch,sequence,8]"
    ] * 2
    tune("bench", "model.so", "--input-shapes", "own:1x3x8,other:1x5x8,mask:1x1x5")


def test_truthful_names_give_the_kernels_of_a_single_size(make_model, tune):
    def tasks(graph):
        return [task["workload"] for task in tune.json("inspect", Model(graph, []).save(make_model))["tasks"]]

    body = "{ s = Add(a, b) t = Transpose(s) y = MatMul(s, t) }"
    assert tasks(f"(float[n,m] a, float[n,m] b) => (y) {body}") != tasks(f"(float[n,m] a, float[p,q] b) => (y) {body}")
    inputs = tune.json("inspect", Model(f"(float[n,m] a, float[n,m] b) => (y) {body}", []).save(make_model))["inputs"]
    assert [port["type"] for port in inputs] == ["float32[n,m]"] * 2


def test_a_lookup_by_position_compares_its_extents(make_model, tune):
    graph = """(float[n] x, float[n] mask, int64[n] at, float[n] table) => (y, z) { count = Size(x)
        all = Range(zero, count, one) picked = Gather(mask, all) y = Mul(x, picked) z = Gather(table, at) }"""
    model = Model(graph, [], {"zero": np.int64(0), "one": np.int64(1)}).save(make_model)
    sizes = [port["type"].partition("[")[2] for port in tune.json("inspect", model)["inputs"]]
    assert sizes == ["n]", "n]", "n′3]", "n′4]"]


def test_dimensions_that_have_to_be_equal_are_checked(make_model, tune):
    model = Model(MODELS["cross_attention"].graph, [[(1, 3, 8), (1, 5, 8), np.zeros((1, 1, 4), np.float32)]])
    assert "expects float32[batch,sequence′2,8], and sequence′2 is 4 elsewhere" in model.refusal(make_model, tune)
