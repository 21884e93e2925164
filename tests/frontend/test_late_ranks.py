"""Ranks and lengths that only run time knows, against ONNX Runtime. One library serves every run of a model."""

import numpy as np
import pytest
from oracle_models import Model, integers

LISTS = {
    "all": integers(-1),
    "front": integers(0),
    "next": integers(1),
    "zero": np.int64(0),
    "one": np.int64(1),
    "three": np.int64(3),
    "yes": np.bool_(True),
}

SQUEEZE_BATCH = """n = Shape<end=1>(x) c = Equal(n, one)
    r = If<then_branch = t () => (a) { a = Squeeze(x, front) }, else_branch = e () => (b) { b = Neg(x) }>(c)"""
BATCHES = [[(1, 3)], [(4, 3)], [(0, 3)]]


def chain(source, length):
    """Softmax along the first axis tells the ranks apart at every node."""
    names = [source, *(f"v{k}" for k in range(1, length)), "y"]
    operators = ("Softmax<axis=0>({})", "Add({}, w)")
    return " ".join(f"{names[k + 1]} = {operators[k % 2].format(names[k])}" for k in range(length))


MODELS = {
    "branches_differ_at_an_output": Model(f"(float[n,3] x) => (r) {{ {SQUEEZE_BATCH} }}", BATCHES, LISTS),
    "branches_meet_after_a_hundred_nodes": Model(
        f"(float[n,3] x) => (z) {{ {SQUEEZE_BATCH} {chain('r', 100)} z = Reshape(y, all) }}",
        BATCHES[:2], {**LISTS, "w": (3,)},
    ),
    "one_value_is_two_outputs": Model(
        f"(float[n,3] x) => (r, y, k) {{ {SQUEEZE_BATCH} y = Identity(r) s = Shape(r) k = Size(s) }}", BATCHES, LISTS
    ),
    "strings_are_squeezed": Model(
        "(string[n,2] x) => (y) { y = Squeeze(x) }", [[np.array([["a", "b"]] * n, object)] for n in (1, 3)]
    ),
    "every_extent_may_be_squeezed": Model(
        "(float[n,m,k] x) => (y) { p = Squeeze(x) y = Relu(p) }",
        [[(n, m, k)] for n in (1, 2) for m in (1, 3) for k in (1, 4)],
    ),
    "a_vector_may_become_a_scalar_before_its_sum": Model(
        "(float[n] x) => (y) { p = Squeeze(x) y = ReduceSum<keepdims=0>(p, front) }", [[(1,)], [(3,)]], LISTS
    ),
    "a_squeeze_inside_a_branch": Model(
        """(bool c, float[n,3] x) => (y) {
            r = If<then_branch = t () => (a) { a = Squeeze(x) },
                   else_branch = e () => (b) { b = Unsqueeze(x, front) }>(c)
            y = Softmax<axis=0>(r) }""",
        [[c, (n, 3)] for c in (True, False) for n in (1, 2)], LISTS,
    ),
    "a_carried_scalar_becomes_a_matrix": Model(
        """(int64 k, float s, float[2,n] x) => (y) {
            r = Loop<body = b (int64 i, bool c, v) => (c, u) { u = Add(v, x) }>(k, yes, s)
            y = Tanh(r) }""",
        [[k, np.float32(2), (2, 3)] for k in (0, 1, 4)], LISTS,
    ),
    "a_carried_rank_grows_each_time": Model(
        """(int64 k, float[2] x) => (y) {
            y = Loop<body = b (int64 i, bool c, v) => (c, u) { u = Unsqueeze(v, front) }>(k, yes, x) }""",
        [[k, (2,)] for k in (0, 3, 7)], LISTS,
    ),
    "a_loop_appends_items_of_either_rank": Model(
        """(int64 k, float[n,3] x) => (y) { none = SequenceEmpty()
            s = Loop<body = b (int64 i, bool c, p) => (c, q) { v = Squeeze(x) q = SequenceInsert(p, v) }>(k, yes, none)
            y = ConcatFromSequence<axis=0>(s) }""",
        [[2, (1, 3)], [3, (2, 3)]], LISTS,
    ),
    "a_loop_collects_items_of_either_rank": Model(
        """(int64 k, float[n,3] x) => (y) {
            y = Loop<body = b (int64 i, bool c) => (c, v) { v = Squeeze(x) }>(k, yes) }""",
        [[2, (1, 3)], [3, (2, 3)]], LISTS,
    ),
    "shapes_of_open_length": Model(
        """(float[n,6] x, int64[r] s) => (y, z) { p = Reshape(x, s) y = Softmax(p) q = Abs(s)
            ones = ConstantOfShape<value = float[1] {1}>(q) z = Expand(ones, q) }""",
        [[(2, 6), integers(*shape)] for shape in ([12], [3, -1], [2, 1, 3, 1, 2])],
    ),
    "axes_of_open_length": Model(
        "(float[2,3,4] x, int64[r] axes) => (y, z) { y = ReduceSum<keepdims=0>(x, axes) z = Unsqueeze(x, axes) }",
        [[(2, 3, 4), integers(*axes)] for axes in ([1], [0, 2], [0, 1, 2])],
    ),
    "lists_whose_lengths_are_implied": Model(
        """(float[2,4] x, int64[p] pads, int64[t] repeats, int64[s] split) => (y, z, a, b) {
            y = Pad(x, pads) z = Tile(x, repeats) a, b = Split<axis=1>(x, split) }""",
        [[(2, 4), integers(0, 1, 2, 0), integers(2, 1), integers(1, 3)]],
    ),
    "indices_of_open_depth": Model(
        "(float[2,3,4] x, int64[n,d] at) => (y) { y = GatherND(x, at) }",
        [[(2, 3, 4), np.ones((2, depth), np.int64)] for depth in (1, 2, 3)],
    ),
    "bounds_are_sliced_from_data": Model(
        """(float[n,4] x, int64[k] offsets, int64[1] i) => (y) { j = Add(i, next) l = Add(j, next)
            start = Slice(offsets, i, j) end = Slice(offsets, j, l) y = Slice(x, start, end) }""",
        [[(6, 4), integers(0, 2, 5), integers(i)] for i in (0, 1, -3)], LISTS,
    ),
    "a_constant_loop_makes_a_shape": Model(
        """(float[n,8] x) => (y, steps) { batch = Shape<end=1>(x) two = Add(next, next)
            shape, steps = Loop<body = b (int64 i, bool c, s) => (c, longer, step) {
                longer = Concat<axis=0>(s, two) step = Neg(i) }>(three, yes, batch)
            p = Reshape(x, shape) y = Conv(p, w) }""",
        [[(1, 8)], [(3, 8)]], {**LISTS, "w": (3, 2, 1, 1)},
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", MODELS)
def test_one_library_is_right_at_each_rank(name, make_model, make_data_set, tune):
    MODELS[name].check(make_model, make_data_set, tune)


def test_the_interpreter_gives_the_rank_of_the_run(make_model, tune):
    model = MODELS["branches_differ_at_an_output"].save(make_model)
    for batch in (1, 2):
        tune("verify", model, "--opt-dim", f"n={batch}")


@pytest.mark.parametrize("name", ["a_constant_loop_makes_a_shape", "bounds_are_sliced_from_data"])
def test_a_build_with_every_path_has_nothing_to_say(name, make_model, tune):
    assert "will end with an error" not in tune("build", MODELS[name].save(make_model), "-o", "model.so").stderr


DEAD_ENDS = {
    "(If): the model cannot run if its condition is false: node 'b' (Reshape): cannot reshape": Model(
        """(bool c, float[4] x) => (y) { n = Shape(x) odd = Add(n, one)
            y = If<then_branch = t () => (a) { a = Neg(x) }, else_branch = e () => (b) { b = Reshape(x, odd) }>(c) }""",
        [[False, (4,)]], LISTS,
    ),
    "(Squeeze): the model cannot run if axis 0 of its input float32[n,5] is 1: node 'make_y' (Gemm)": Model(
        "(float[n,5] x) => (y) { p = Squeeze(x) y = Gemm(p, w) }", [[(1, 5)]], {"w": (5, 2)}
    ),
    "(Squeeze): the model cannot run if axis 0 of its input float32[n,5] is not 1: node 'make_y' (Concat)": Model(
        "(float[n,5] x, float[2] z) => (y) { p = Squeeze(x) y = Concat<axis=0>(p, z) }", [[(2, 5), (2,)]]
    ),
    "(Reshape): the model cannot run if the length of 's' is above 8": Model(
        "(float[n] x, int64[r] s) => (y) { y = Reshape(x, s) }", [[(1,), np.ones(9, np.int64)]]
    ),
    "(Loop): the model cannot run if a carried value has rank 9": Model(
        MODELS["a_carried_rank_grows_each_time"].graph, [[8, (2,)]], LISTS
    ),
}  # fmt: skip


@pytest.mark.parametrize("message", DEAD_ENDS)
def test_a_path_that_cannot_run_is_named_by_the_build_and_by_the_run(message, make_model, tune):
    notes = tune("build", DEAD_ENDS[message].save(make_model), "-o", "model.so").stderr
    assert "some runs will end with an error at node" in notes
    assert message in notes
    assert message in DEAD_ENDS[message].refusal(make_model, tune).partition("error: ")[2]


def test_splits_that_never_meet_do_not_multiply(make_model, make_data_set, tune):
    """Each If may add an axis or sum one away, so every one of the 2**14 paths has its own values."""
    steps = [
        f"""c{k} = Gather(flags, k{k})
            v{k + 1} = If<then_branch = t () => (a{k}) {{ a{k} = ReduceMean<keepdims=0>(v{k}) }},
                          else_branch = e () => (b{k}) {{ b{k} = Add(v{k}, w) }}>(c{k})"""
        for k in range(14)
    ]
    flags = np.random.default_rng(3).random((4, 14)) < 0.3
    Model(
        f"(bool[14] flags, float[2,3] v0) => (v14) {{ {' '.join(steps)} }}",
        [[row, (2, 3)] for row in flags],
        {"w": (3,)} | {f"k{k}": np.int64(k) for k in range(14)},
    ).check(make_model, make_data_set, tune)
