"""Squeeze, Reshape and the pools at the sizes where they change their meaning."""

import numpy as np
import pytest
from oracle_models import Model, floats, integers

LISTS = {
    "all": integers(-1),
    "row": integers(1, -1),
    "zero": integers(0),
    "ones": integers(1, 1),
    "last": integers(2, 3),
}

EXCITATION = """(float[n,6,4,4] x) => (y) {
    pooled = GlobalAveragePool(x) flat = Squeeze(pooled AXES) a = MatMul(flat, w) b = Add(a, bias) c = Sigmoid(b)
    front = Shape<end=2>(x) shape = Concat<axis=0>(front, ones) gate = Reshape(c, shape)
    gated = Mul(x, gate) y = Conv(gated, filter) }"""
LAYERS = {**LISTS, "w": (6, 6), "bias": (6,), "filter": (3, 6, 1, 1)}

MODELS = {
    "the_rank_changes_the_values": Model(
        "(float[n,5] x) => (y) { p = Squeeze(x) q = Softmax<axis=0>(p) y = Reshape(q, row) }",
        [[(1, 5)], [(3, 5)], [(0, 5)]], LISTS,
    ),
    "the_rank_changes_the_extents": Model(
        "(float[n,5] x) => (y) { p = Squeeze(x) q = Flatten(p) y = Softmax(q) }", [[(1, 5)], [(3, 5)]]
    ),
    "two_open_extents": Model(
        """(float[n,1,m,3] x) => (y, z) { p = Squeeze(x) z = Neg(x)
            q = ReduceMax(p, zero) rank = Shape(p) r = Size(rank) f = CastLike(r, x) s = Mul(q, f)
            y = Reshape(s, all) }""",
        [[(n, 1, m, 3)] for n in (1, 2) for m in (1, 4)], LISTS,
    ),
    "two_squeezes_of_one_extent": Model(
        """(float[n,5] x, float[n,1,5] z) => (y) {
            p = Squeeze(x) q = Squeeze(z) both = Concat<axis=0>(p, q)
            s = Softmax<axis=0>(both) y = Reshape(s, all) }""",
        [[(1, 5), (1, 1, 5)], [(2, 5), (2, 1, 5)]], LISTS,
    ),
    "an_extent_from_data": Model(
        """(float[n] x) => (y) { found = NonZero(x) places = Squeeze(found) taken = Gather(table, places)
            best = ReduceMax(taken, zero) y = Reshape(best, all) }""",
        [[floats(0, 1, 0)], [floats(1, 0, 1)]], {**LISTS, "table": (3, 4)},
    ),
    "only_the_lower_rank_suits": Model(
        "(float[n,5] x, float[2] z) => (y) { p = Squeeze(x) y = Concat<axis=0>(p, z) }", [[(1, 5), (2,)]]
    ),
    "the_rank_makes_no_difference": Model(EXCITATION.replace("AXES", ""), [[(1, 6, 4, 4)], [(3, 6, 4, 4)]], LAYERS),
    "nothing_reads_what_follows": Model(
        "(float[3,n] x) => (y) { p = Squeeze(x) q = MatMul(p, w) y = Neg(x) }", [[(3, 1)], [(3, 3)]], {"w": (3, 3)}
    ),
    "in_a_loop": Model(
        """(float[n,5] x, int64 k) => (y) { y = Loop<body = b (int64 i, bool c, float[?,?] v) => (c, u) {
            p = Squeeze(v) q = Softmax<axis=0>(p) shape = Shape(v) u = Reshape(q, shape) }>(k, , x) }""",
        [[(1, 5), 2], [(3, 5), 2]],
    ),
    "an_empty_batch_is_reshaped": Model(
        """(float[n,m,4] x) => (y) { front = Shape<end=2>(x) rows = ReduceProd(front) back = Shape<start=2>(x)
            shape = Concat<axis=0>(rows, back) y = Reshape(x, shape) }""",
        [[(0, 3, 4)], [(2, 3, 4)]],
    ),
}  # fmt: skip

for operator, opset in [
    ("MaxPool<", 19),
    ("LpPool<", 19),
    ("AveragePool<", 11),
    ("AveragePool<count_include_pad=1, ", 11),
    ("AveragePool<count_include_pad=1, ", 19),
]:
    MODELS[f"window_past_the_input_{operator}{opset}"] = Model(
        f"""(float[1,2,h,w] x, float[1,2,1,2] small) => (y, z) {{
            y = {operator}kernel_shape=[7,6], strides=[7,3], pads=[0,1,0,0]>(x)
            z = {operator}kernel_shape=[2,3], strides=[2,2]>(small) }}""",
        [[(1, 2, h, w), (1, 2, 1, 2)] for h, w in [(5, 3), (1, 9), (15, 4), (7, 2)]],
        opset=opset,
    )


@pytest.mark.parametrize("name", MODELS)
def test_one_library_is_right_at_each_size(name, make_model, make_data_set, tune):
    MODELS[name].check(make_model, make_data_set, tune)


@pytest.mark.parametrize(
    "graph",
    [EXCITATION, "(float[n,6,4,4] x) => (y) { p = GlobalMaxPool(x) flat = Squeeze(p AXES) y = Gemm(flat, w, bias) }"],
)
def test_a_squeeze_without_axes_costs_an_ordinary_model_nothing(graph, make_model, tune):
    def tasks(axes):
        model = Model(graph.replace("AXES", axes), [], LAYERS).save(make_model)
        return [task["workload"] for task in tune.json("db", "explain", model, "--opt-shapes", "x:2x6x4x4")["tasks"]]

    assert tasks("") == tasks(", last")


REFUSALS = {
    "(Reshape): an extent of its shape comes to 0": Model(
        """(float[n,3,4] x) => (y) { n = Shape<end=1>(x) shape = Concat<axis=0>(all, n) y = Reshape(x, shape) }""",
        [[(0, 3, 4)]], LISTS,
    ),
    "(MaxPool): its window of 2 is longer than its input": Model(
        "(float[1,1,n] x) => (y) { y = MaxPool<kernel_shape=[2], strides=[2]>(x) }", [[(1, 1, 1)]]
    ),
}  # fmt: skip


@pytest.mark.parametrize("message", REFUSALS)
def test_a_run_that_was_not_compiled_ends_with_an_error(message, make_model, tune):
    assert message in REFUSALS[message].refusal(make_model, tune)


def test_fixed_sizes_settle_the_rank(make_model, tune, tmp_path):
    np.save(tmp_path / "x.npy", floats([1, -2]))
    model = make_model("g (float[n,2] x) => (y) { p = Squeeze(x) y = Relu(p) }")
    tune("run", model, "--dim", "n=1", "--inputs", "x.npy", "--outputs", "y.npy")
    assert np.load(tmp_path / "y.npy").tolist() == [1, 0]
