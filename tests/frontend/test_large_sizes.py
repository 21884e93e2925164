"""Operators that change their algorithm as they grow, on both sides of each change."""

import numpy as np
import pytest
from oracle_models import RNG, Model, floats, integers, strings


def listed(values):
    return ",".join(f'"{value}"' if isinstance(value, str) else str(value) for value in values)


def with_ties(*shape):
    return RNG.integers(-40, 40, shape).astype(np.float32)


WORDS = [f"word {k * k}" for k in range(700)]
SPARSE_KEYS = [int(key) << 20 for key in RNG.permutation(5000)[:700] - 2500]
DENSE_KEYS = [int(key) for key in RNG.permutation(900)[:700] - 300]

MODELS = {
    "strings_are_mapped": Model(
        f"""(string[n] x) => (y) {{ y = ai.onnx.ml.CategoryMapper<cats_strings=[{listed(WORDS)}],
            cats_int64s=[{listed(SPARSE_KEYS)}], default_int64=-1>(x) }}""",
        [[strings(*RNG.choice([*WORDS, "", "word", "word 2"], n))] for n in (1, 5000)],
    ),
    **{
        f"{kind}_integers_are_mapped": Model(
            f"""(int64[n] x) => (y) {{ y = ai.onnx.ml.LabelEncoder<keys_int64s=[{listed(keys)}],
                values_int64s=[{listed(range(700))}], default_int64=-7>(x) }}""",
            [[integers(*keys, min(keys) - 1, max(keys) + 1, -(2**63), 2**63 - 1, *range(-400, 700))]],
        )
        for kind, keys in (("sparse", SPARSE_KEYS), ("dense", DENSE_KEYS))
    },
    **{
        f"top_k_{axis}_{largest}": Model(
            f"(float[n,m] x, int64[1] k) => (y, z) {{ y, z = TopK<axis={axis}, largest={largest}>(x, k) }}",
            [[with_ties(n, m), integers(k)] for n, m, k in [(70, 3000, 1), (3000, 70, 5), (99, 99, 99), (90, 70, 64)]],
        )
        for axis, largest in ((0, 1), (1, 1), (1, 0))
    },
    **{
        f"running_sums_{axis}_{options}": Model(
            f"(float[n,m,k] x) => (y) {{ y = CumSum<{options}>(x, axis) }}",
            [[with_ties(*shape)] for shape in [(3, 700, 37), (1, 5, 5000), (900, 33, 1), (2, 0, 3)]],
            {"axis": np.array(axis)},
        )
        for axis, options in ((0, "reverse=1"), (1, "exclusive=1"), (2, "exclusive=1, reverse=1"))
    },
    **{
        f"unique_{options}": Model(
            f"(float[n,m] x) => (y, first, inverse, counts) {{ y, first, inverse, counts = Unique<{options}>(x) }}",
            [[with_ties(3000, 2) // 8], [with_ties(1, 1)], [np.array([[0.0], [-0.0], [1]], np.float32)]],
        )
        for options in ("sorted=0", "sorted=1", "sorted=0, axis=0", "sorted=1, axis=0")
    },
    "repeated_rows_are_summed": Model(
        '(float[n,m] x, int64[k,1] at, float[k,m] new) => (y) { y = ScatterND<reduction="add">(x, at, new) }',
        [[with_ties(50, m), RNG.integers(-50, 50, (400, 1)), with_ties(400, m)] for m in (1, 777)],
    ),
    "einsum_orders_its_products": Model(
        """(float[n,m] a, float[m,k] b, float[k,9] c, float[9] d) => (y) {
            y = Einsum<equation="ij,jk,kl,l->i">(a, b, c, d) }""",
        [[(33, 65), (65, 17), (17, 9), (9,)], [(1, 2), (2, 0), (0, 9), (9,)]],
    ),
    "einsum_keeps_a_shared_axis": Model(
        """(float[3,40,7] a, float[3,7,50] b, float[1,50,7] c) => (y) {
            y = Einsum<equation="bij,bjk,bkj->bji">(a, b, c) }""",
        [[(3, 40, 7), (3, 7, 50), (1, 50, 7)]],
    ),
    **{
        f"wide_window_{pool}": Model(
            f"(float[1,5,h,w] x) => (y) {{ y = {pool}kernel_shape=[13,9], pads=[6,2,3,4]>(x) }}",
            [[(1, 5, 40, 37)], [(1, 5, 7, 5)]],
        )
        for pool in (
            "MaxPool<",
            "MaxPool<strides=[2,1], ceil_mode=1, ",
            "AveragePool<",
            "AveragePool<count_include_pad=1, strides=[1,2], ",
            "LpPool<p=3, ",
        )
    },
    "very_long_window": Model(
        """(float[2,3,n] x) => (y, z) { y = MaxPool<kernel_shape=[101], pads=[50,50]>(x)
            z = AveragePool<kernel_shape=[101], pads=[50,7]>(x) }""",
        [[(2, 3, 500)], [(2, 3, 44)]],
    ),
    **{
        f"resize_{options}_{scale}": Model(
            f"(float[1,3,h,w] x) => (y) {{ y = Resize<{options}>(x, , scales) }}",
            [[(1, 3, 61, 90)], [(1, 3, 9, 7)]],
            {"scales": floats(1, 1, *scale)},
        )
        for options in ('mode="linear"', 'mode="linear", antialias=1', 'mode="cubic", antialias=1')
        for scale in ((0.25, 0.3), (2.0, 0.4))
    },
    "transposed_windows_overlap_unevenly": Model(
        """(float[n,24,h,w] x) => (y) {
            y = ConvTranspose<strides=[2,3], pads=[1,0,1,2], output_padding=[1,0]>(x, w0, b) }""",
        [[(1, 24, 9, 11)], [(2, 24, 1, 1)]],
        {"w0": (24, 19, 3, 5), "b": (19,)},
    ),
    **{
        f"dilated_by_{rate}": Model(
            f"""(float[1,8,h,w] x) => (y) {{ a = Conv(x, w0)
                b = Conv<dilations=[{rate},{rate}], pads=[{rate},{rate},{rate},{rate}]>(a, w1) y = Conv(b, w2) }}""",
            [[(1, 8, 28, 28)], [(1, 8, 5, 41)], [(1, 8, 1, 1)]],
            {"w0": (64, 8, 1, 1), "w1": (64, 64, 3, 3), "w2": (3, 64, 1, 1)},
        )
        for rate in (2, 4, 12, 36)
    },
    **{
        f"{mode}_pad_of_open_rows_{before}": Model(
            f'(float[2,h,w] x) => (y) {{ y = Pad<mode="{mode}">(x, pads) }}',
            [[(2, 9, 70)], [(2, 4, 4)]],
            {"pads": integers(0, 2, before, 0, 1, 3)},
        )
        for mode in ("reflect", "wrap")
        for before in (0, 2)
    },
    "appends_of_growing_length": Model(
        """(float[m] x, int64 n) => (y) { none = SequenceEmpty() first = SequenceInsert(none, x)
            last, all = Loop<body = b (int64 i, bool c, float[?] v, seq(float[?]) s) => (c, u, t) {
                u = Concat<axis=0>(v, x) t = SequenceInsert(s, u) }>(n, , x, first)
            y = ConcatFromSequence<axis=0>(all) }""",
        [[(3,), 0], [(3,), 1], [(5,), 150]],
    ),
    "appends_in_some_trips": Model(
        """(float[m] x, int64 n) => (y) { none = SequenceEmpty() first = SequenceInsert(none, x)
            all = Loop<body = b (int64 i, bool c, seq(float[?]) s) => (c, t) {
                rest = Mod(i, three) is_taken = Cast<to=9>(rest) f = Cast<to=1>(i) u = Mul(x, f)
                t = If<then_branch = yes () => (more) { more = SequenceInsert(s, u) },
                       else_branch = no () => (same) { same = Identity(s) }>(is_taken) }>(n, , first)
            y = ConcatFromSequence<axis=0, new_axis=1>(all) }""",
        [[(4,), 1], [(4,), 50]],
        {"three": np.array(3)},
    ),
    "appends_that_are_read_back": Model(
        """(float[m] x, int64 n) => (y) { none = SequenceEmpty() first = SequenceInsert(none, x)
            all = Loop<body = b (int64 i, bool c, seq(float[?]) s) => (c, t) {
                v = SequenceAt(s, i) u = Add(v, x) t = SequenceInsert(s, u) }>(n, , first)
            y = ConcatFromSequence<axis=0>(all) }""",
        [[(4,), 20]],
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", MODELS)
def test_one_library_is_right_at_each_size(name, make_model, make_data_set, tune):
    MODELS[name].check(make_model, make_data_set, tune)


def outputs_of(tune, library, **inputs):
    np.savez(tune.folder / "in.npz", **inputs)
    tune("run", library, "--inputs", "in.npz", "--outputs", "out.npz")
    return dict(np.load(tune.folder / "out.npz"))


@pytest.mark.parametrize(("kind", "dtype", "error"), [("float", np.float32, 1e-6), ("double", np.float64, 1e-14)])
def test_fourier_transforms_of_any_length_match_numpy(kind, dtype, error, make_model, tune):
    graph = f"""g ({kind}[3,n,2] x, {kind}[3,n,1] real) => (forward, inverse, half) {{
        forward = DFT<axis=1>(x) inverse = DFT<axis=1, inverse=1>(x) half = DFT<axis=1, onesided=1>(real) }}"""
    tune("build", make_model(graph), "-o", "model.so")
    for length in (1, 2, 6, 49, 97, 400, 1009, 8192, 2 * 3 * 5 * 7 * 11):
        x = RNG.standard_normal((3, length, 2)).astype(dtype)
        signal = x.astype(np.float64) @ [1, 1j]
        expected = {"forward": np.fft.fft(signal), "inverse": np.fft.ifft(signal), "half": np.fft.rfft(signal.real)}
        for name, ours in outputs_of(tune, "model.so", x=x, real=x[..., :1]).items():
            assert np.linalg.norm(ours @ [1, 1j] - expected[name]) <= error * np.linalg.norm(expected[name]), length


def test_a_long_fourier_transform_makes_a_small_library(make_model, tune):
    tune("build", make_model("g (float[1,8192,1] x) => (y) { y = DFT<axis=1>(x) }"), "-o", "model.so")
    assert (tune.folder / "model.so").stat().st_size < 2**20


FUNCTIONS = {
    "Log": np.log, "Sin": np.sin, "Cos": np.cos, "Tan": np.tan, "Asin": np.arcsin, "Acos": np.arccos,
    "Atan": np.arctan, "Sinh": np.sinh, "Cosh": np.cosh, "Asinh": np.arcsinh, "Acosh": np.arccosh, "Atanh": np.arctanh,
}  # fmt: skip


def test_functions_in_vectors_are_right_to_the_last_bit_but_one(make_model, tune):
    nodes = " ".join(f"{name.lower()} = {name}(x)" for name in FUNCTIONS)
    graph = f"g (float[n] x, float[n] e) => ({', '.join(FUNCTIONS).lower()}, pow) {{ {nodes} pow = Pow(x, e) }}"
    special = floats(0, 1, 0.5, 2, 3, 1e-45, 1e-38, 1 - 2**-24, 1 + 2**-23, np.pi, 89, 3e38, np.inf, np.nan)
    pairs = np.meshgrid([*special, *-special], [*special, *-special])
    any_bits = RNG.integers(0, 2**32, (2, 50_000), np.uint32).view(np.float32)
    usual = RNG.standard_normal((2, 50_000), np.float32) * 3
    x, e = np.concatenate([np.reshape(pairs, (2, -1)), any_bits, usual], axis=1)
    ours = outputs_of(tune, make_model(graph), x=x, e=e)
    with np.errstate(all="ignore"):
        exact = {name.lower(): function(x.astype(np.float64)) for name, function in FUNCTIONS.items()}
        exact["pow"] = np.power(x.astype(np.float64), e.astype(np.float64))
        for name, values in exact.items():
            rounded = values.astype(np.float32)
            np.testing.assert_allclose(ours[name], rounded, rtol=2**-23, atol=2e-45, err_msg=name)
            assert (np.signbit(ours[name]) == np.signbit(rounded))[rounded == 0].all(), name


def test_the_steps_of_an_unrolled_recurrence_share_their_kernels(make_model, make_data_set, tune):
    def recurrence(steps):
        nodes = " ".join(
            f"x{k} = Gather(x, at{k}) a{k} = MatMul(h{k}, w) b{k} = Add(a{k}, x{k}) h{k + 1} = Tanh(b{k})"
            for k in range(steps)
        )
        weights = {"w": (24, 24)} | {f"at{k}": np.array(k) for k in range(steps)}
        return Model(
            f"(float[40,2,24] x, float[2,24] h0) => (h{steps}) {{ {nodes} }}", [[(40, 2, 24), (2, 24)]], weights
        )

    kernels = [tune.json("build", recurrence(n).save(make_model), "-o", "model.so")["kernel_count"] for n in (20, 40)]
    assert kernels[0] == kernels[1] < 5
    recurrence(40).check(make_model, make_data_set, tune)
