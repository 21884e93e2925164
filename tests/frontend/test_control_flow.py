"""If, Loop, Scan, the recurrent layers, sequences and optionals, against ONNX Runtime."""

import numpy as np
import pytest
from oracle_models import Model, integers

ZERO = {"zero": np.int64(0), "one": np.int64(1), "front": integers(0), "yes": np.bool_(True)}

MODELS = {
    "branches_of_different_sizes": Model(
        """(bool c, float[n,3] x) => (y) {
            r = If<then_branch = t () => (a) { a = Concat<axis=0>(x, x) },
                   else_branch = e () => (b) { b = MatMul(x, w) }>(c)
            y = Softmax(r) }""",
        [[True, (2, 3)], [False, (5, 3)], [True, (0, 3)]], {"w": (3, 7)},
    ),
    "branch_that_these_shapes_cannot_take": Model(
        """(bool c, float[4] x) => (float[4] y) {
            n = Shape(x) odd = Add(n, one)
            y = If<then_branch = t () => (a) { a = Neg(x) }, else_branch = e () => (b) { b = Reshape(x, odd) }>(c) }""",
        [[True, (4,)]], ZERO,
    ),
    "ranks_that_agree_only_after_the_branches": Model(
        """(float[n,3] x) => (y) {
            n = Shape<end=1>(x) c = Equal(n, one)
            r = If<then_branch = t () => (a) { a = Squeeze(x, front) }, else_branch = e () => (b) { b = Neg(x) }>(c)
            all = Constant<value_ints=[-1]>() v = Tanh(w) p = Softmax<axis=0>(r) q = MatMul(p, v)
            extents = Shape(q) rank = Size(extents) factor = CastLike(rank, x)
            flat = Reshape(q, all) y = Mul(flat, factor) }""",
        [[(1, 3)], [(4, 3)]], {**ZERO, "w": (3, 5)},
    ),
    "two_branches_whose_ranks_agree_only_together": Model(
        """(bool c, bool d, float[2,3] x) => (y) {
            p = If<then_branch = t () => (a) { a = ReduceMax<keepdims=0>(x) },
                   else_branch = e () => (b) { b = Neg(x) }>(c)
            q = If<then_branch = u () => (f) { f = Unsqueeze(x, front) },
                   else_branch = v () => (g) { g = Gather(x, one) }>(d)
            s = Mul(p, q) y = Flatten<axis=0>(s) }""",
        [[c, d, (2, 3)] for c in (True, False) for d in (True, False)], ZERO,
    ),
    "only_the_higher_rank_suits_what_follows": Model(
        """(float[n,3] x) => (y) {
            n = Shape<end=1>(x) c = Equal(n, one)
            r = If<then_branch = t () => (a) { a = Squeeze(x, front) }, else_branch = e () => (b) { b = Neg(x) }>(c)
            y = Gemm(r, w) }""",
        [[(4, 3)]], {**ZERO, "w": (3, 5)},
    ),
    "loop_that_grows_and_stops_on_data": Model(
        """(float[n] x, float limit) => (y, sums) {
            y, sums = Loop<body = b (int64 i, bool c, float[?] v) => (more, longer, total) {
                size = Abs(v) total = ReduceSum<keepdims=0>(size) more = Less(total, limit)
                longer = Concat<axis=0>(v, size) }>(, yes, x) }""",
        [[(3,), np.float32(30)], [(1,), np.float32(0)]], ZERO,
    ),
    "nested_loops_that_swap": Model(
        """(int64 n, float[2] x) => (y, z) {
            twice = Add(x, x)
            y, z = Loop<body = outer (int64 i, bool c, float[2] a, float[2] b) => (go, next, same) {
                go = Identity(c) same = Identity(a)
                next = Loop<body = inner (int64 j, bool d, float[2] v) => (on, u) { on = Identity(d) u = Add(v, x) }
                    >(i, yes, b) }>(n, yes, x, twice) }""",
        [[0, (2,)], [1, (2,)], [5, (2,)]], ZERO,
    ),
    "scan_along_other_axes": Model(
        """(float[b] s, float[b,t] x, float[t,b] z) => (last, y) {
            last, y = Scan<num_scan_inputs=2, scan_input_axes=[-1,0], scan_input_directions=[1,0],
                scan_output_axes=[1], scan_output_directions=[1],
                body = f (float[b] old, float[b] p, float[b] q) => (new, shown) {
                    m = Mul(old, p) new = Add(m, q) shown = Tanh(new) }>(s, x, z) }""",
        [[(3,), (3, 5), (5, 3)], [(2,), (2, 1), (1, 2)]],
    ),
    "scan_of_a_batch_with_lengths": Model(
        """(int64[2] n, float[2,3] s, float[2,4,3] x) => (last, y) {
            last, y = Scan<num_scan_inputs=1, body = f (float[3] old, float[3] p) => (float[3] new, float[3] shown) {
                new = Add(old, p) shown = Neg(new) }>(n, s, x) }""",
        [[integers(4, 2), (2, 3), (2, 4, 3)]], opset=8,
    ),
    "list_known_at_import": Model(
        """(float[n,5] x) => (y, z, count) {
            parts = SplitToSequence<axis=1>(x, two) fewer = SequenceErase(parts, one)
            more = SequenceInsert(fewer, x, zero)
            y = ConcatFromSequence<axis=1>(more) z = SequenceAt(more, two) count = SequenceLength(more) }""",
        [[(3, 5)], [(1, 5)]], {**ZERO, "two": np.int64(2)},
    ),
    "sequence_indexed_by_data": Model(
        """(float[2,n] x, int64 k) => (y, z, count) {
            parts = SplitToSequence<axis=1>(x, two) more = SequenceInsert(parts, x, k) fewer = SequenceErase(more, one)
            y = ConcatFromSequence<axis=1>(fewer) z = SequenceAt(more, k) count = SequenceLength(fewer) }""",
        [[(2, 7), 2], [(2, 4), -1], [(2, 1), 0]], {**ZERO, "two": np.int64(2)},
    ),
    "sequences_carried_through_a_loop": Model(
        """(float[n,3] x, int64 k) => (stacked, joined) {
            none = SequenceEmpty()
            same, ragged = Loop<body = b (int64 i, bool c, seq(float[]) p, seq(float[]) q) => (go, p2, q2) {
                go = Identity(c) row = Gather(x, i) p2 = SequenceInsert(p, row)
                end = Unsqueeze(i, front) rows = Slice(x, front, end) q2 = SequenceInsert(q, rows)
                }>(k, yes, none, none)
            stacked = ConcatFromSequence<axis=1, new_axis=1>(same) joined = ConcatFromSequence<axis=0>(ragged) }""",
        [[(4, 3), 4], [(5, 3), 2]], ZERO,
    ),
    "sequence_map": Model(
        """(float[n,3] x) => (y) {
            rows = SplitToSequence<keepdims=0>(x)
            new = SequenceMap<body = f (float[3] row, float[3] v) => (float[3] sum) { sum = Add(row, v) }>(rows, w)
            y = ConcatFromSequence<axis=0>(new) }""",
        [[(4, 3)], [(1, 3)]], {"w": (3,)},
    ),
    "optional_from_a_branch": Model(
        """(bool c, float[n] x) => (has, y) {
            maybe = If<then_branch = t () => (a) { a = Optional(x) },
                       else_branch = e () => (b) { b = Optional<type = float[n]>() }>(c)
            has = OptionalHasElement(maybe)
            y = If<then_branch = t2 () => (p) { p = OptionalGetElement(maybe) },
                   else_branch = e2 () => (q) { q = Neg(x) }>(has) }""",
        [[True, (3,)], [False, (2,)]],
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", MODELS)
def test_control_flow_agrees_with_onnx_runtime(name, make_model, make_data_set, tune):
    MODELS[name].check(make_model, make_data_set, tune)


@pytest.mark.parametrize(
    ("layer", "directions", "attributes"),
    [
        ("RNN", 1, 'direction="reverse", activations=["LeakyRelu"], activation_alpha=[0.3], activation_beta=[0.0]'),
        ("GRU", 2, 'direction="bidirectional", clip=0.7'),
        ("GRU", 1, "linear_before_reset=1"),
        ("LSTM", 2, 'direction="bidirectional", clip=0.7'),
        ("LSTM", 1, 'input_forget=1, activations=["HardSigmoid", "Softsign", "ScaledTanh"], '
         "activation_alpha=[0.3, 1.5], activation_beta=[0.4, 0.6]"),
    ],
)  # fmt: skip
def test_recurrent_layers_agree_with_onnx_runtime(layer, directions, attributes, make_model, make_data_set, tune):
    width = 5 * {"RNN": 1, "GRU": 3, "LSTM": 4}[layer]
    outputs, more = ("y, h, c", ", h0, p") if layer == "LSTM" else ("y, h", "")
    Model(
        f"""(float[t,b,3] x, int32[b] n, float[{directions},b,5] h0) => ({outputs}) {{
            {outputs} = {layer}<hidden_size=5, {attributes}>(x, w, r, bias, n, h0{more}) }}""",
        [[(6, 3, 3), np.int32([6, 0, 2]), (directions, 3, 5)], [(1, 1, 3), np.int32([1]), (directions, 1, 5)]],
        {"w": (directions, width, 3), "r": (directions, width, 5), "bias": (directions, 2 * width)}
        | ({"p": (directions, 15)} if layer == "LSTM" else {}),
    ).check(make_model, make_data_set, tune)


REFUSALS = {
    "(Loop): carried value 0 changes from float32[2] to int64[1], but must keep its type": Model(
        """(int64 n, float[2] x) => (y) {
            y = Loop<body = b (int64 i, bool c, v) => (c, u) { u = Shape(v) }>(n, yes, x) }""",
        [[3, (2,)]], ZERO,
    ),
    "(SequenceAt): the position is out of range": Model(
        "(float[n] x, int64 k) => (y) { s = SplitToSequence(x) y = SequenceAt(s, k) }", [[(3,), 3]]
    ),
    "(SplitToSequence): cannot split an extent of 3 into [2,2]": Model(
        "(float[n] x, int64[m] k) => (y) { s = SplitToSequence(x, k) y = ConcatFromSequence<axis=0>(s) }",
        [[(3,), integers(2, 2)]],
    ),
}  # fmt: skip


@pytest.mark.parametrize("message", REFUSALS)
def test_bad_control_flow_names_the_node_and_the_cause(message, make_model, tune):
    assert message in REFUSALS[message].refusal(make_model, tune)
