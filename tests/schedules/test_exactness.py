"""Forms that save multiplications serve ordinary layers, and never change an answer that plain sums get right."""

import json

import numpy as np
import pytest

SIDE = 24
FILTERS = (64, 64, 3, 3)
NUMBERS = {"zero": np.float32(0), "two": np.float32(2), "epsilon": np.float32(1e-5), "axes": np.array([1])}


def learned(shape=FILTERS):
    return (np.random.default_rng(3).standard_normal(shape) / 24).astype(np.float32)


def with_one_filter(values):
    weights = learned()
    weights[5] = values
    return weights


@pytest.fixture
def convolution(make_model):
    """A model in which `s` is a 3x3 convolution, which the defaults would like to give Winograd's form."""

    def make(rest="y = Identity(s)", weights=None, element="float", stride=1, side=SIDE):
        graph = f"""g (float[1,64,{side},{side}] x) => ({element}[?,?,?,?] y) {{
            s = Conv<pads=[1,1,1,1], strides=[{stride},{stride}]>(x, w)
            {rest}
        }}"""
        others = {"next": learned((8, 64, 1, 1)), "bank": abs(learned((8, 64, 1, 1))), "slopes": (64, 1, 1)}
        constants = {name: np.asarray(x) if np.isscalar(x) else x for name, x in (NUMBERS | others).items()}
        return make_model(graph, {"w": learned() if weights is None else weights, **constants}, opset=18)

    return make


def mixes(tune, model, *options):
    tasks = tune.json("inspect", model, "--target", "x86-64-v3", "--threads", 1, *options)["tasks"]
    return any(task["schedule"].startswith("winograd") for task in tasks)


def run(tune, model, x, *options):
    np.savez(tune.folder / "in.npz", x=x)
    tune("run", model, "--inputs", "in.npz", "--outputs", "out.npz", *options)
    return np.load(tune.folder / "out.npz")["y"]


def convolve(x, w):
    """In float64."""
    padded = np.pad(x[0].astype(float), ((0, 0), (1, 1), (1, 1)))
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (1, 2))
    with np.errstate(invalid="ignore"):
        return np.einsum("chwyx,kcyx->khw", windows, w.astype(float))[None]


@pytest.mark.parametrize(
    "weights",
    [
        np.ones(FILTERS, np.float32),
        abs(learned()),
        np.round(learned() * 80),
        np.round(learned() * 400) / 16,
        np.sign(learned()) * np.float32(0.0371),
        learned() * (learned() > 0.025) + learned() * (learned() < -0.05),
        with_one_filter(1 / 576),
        with_one_filter(np.eye(1, 576, 77).reshape(64, 3, 3)),
    ],
    ids=["mask", "one sign", "whole", "sixteenths", "binary", "sparse", "one box filter", "one copy"],
)
def test_designed_filters_get_plain_sums(weights, tune, convolution):
    assert not mixes(tune, convolution(weights=weights))


def test_learned_filters_may_mix_unless_the_user_says_otherwise(tune, convolution):
    assert mixes(tune, convolution(weights=with_one_filter(0)))
    assert mixes(tune, convolution())
    assert not mixes(tune, convolution(), "--exact")


@pytest.mark.parametrize(
    ("rest", "element"),
    [
        ("y = Greater(s, zero)", "bool"),
        ("r = Relu(s) p = MaxPool<kernel_shape=[2,2]>(r) y = Equal(p, zero)", "bool"),
        ("y = Cast<to=6>(s)", "int32"),
        ("y = ArgMax<axis=1>(s)", "int64"),
        ("y = Sign(s)", "float"),
        ("y = Round(s)", "float"),
        ("y = ThresholdedRelu(s)", "float"),
        ("r = Relu(s) y = Sqrt(r)", "float"),
        ("r = Max(s, epsilon) y = Log(r)", "float"),
        ("y = Div(two, s)", "float"),
        ("q = Mul(s, s) e = Conv(q, bank) r = Add(e, epsilon) y = Log(r)", "float"),
        ("y, at = TopK(s, axes)", "float"),
        ("below = Less(s, zero) half = Div(s, two) r = Where(below, half, s) y = Where(below, two, r)", "float"),
        (
            """go = Constant<value=bool{1}>() count = Constant<value=int64{2}>()
            y = Loop(count, go, s)<body=b (int64 i, bool c, float[1,64,24,24] v) => (bool d, float[1,64,24,24] u) {
                d = Identity(c) u = Floor(v)
            }>""",
            "float",
        ),
    ],
)
def test_a_sum_that_meets_an_edge_stays_plain(rest, element, tune, convolution):
    assert not mixes(tune, convolution(rest, element=element))


@pytest.mark.parametrize(
    "rest",
    [
        *(f"y = {name}(s)" for name in ("Relu", "LeakyRelu", "Elu", "Selu", "Mish", "Softplus", "HardSwish")),
        "y = PRelu(s, slopes)",
        "y = Softmax<axis=1>(s)",
        "y = LogSoftmax<axis=1>(s)",
        "scale = Squeeze(slopes) y = InstanceNormalization(s, scale, scale)",
        "q = Pow(s, two) m = ReduceMean(q, axes) v = Add(m, epsilon) d = Sqrt(v) y = Div(s, d)",
        "r = Relu(s) n = Conv(r, next) y = Sign(n)",
        "y = CumSum(s, axes)",
    ],
)
def test_activations_and_normalisations_are_no_edges(rest, tune, convolution):
    assert mixes(tune, convolution(rest))


def test_counts_stay_whole(tune, convolution):
    x = np.random.default_rng(0).integers(0, 2, (1, 64, SIDE, SIDE)).astype(np.float32)
    ones = np.ones(FILTERS, np.float32)
    np.testing.assert_array_equal(run(tune, convolution(weights=ones), x), convolve(x, ones))


@pytest.mark.parametrize("mark", [-1e9, -9999, 3e38, np.inf, np.nan])
@pytest.mark.parametrize("side", [23, 24])
def test_a_mark_for_no_data_reaches_only_its_own_windows(mark, side, tune, convolution):
    x = np.random.default_rng(0).standard_normal((1, 64, side, side)).astype(np.float32)
    marked = np.zeros(x.shape, bool)
    marked[0, 3, 9, 9] = marked[0, 0, 0, -1] = True
    marked[0, :, 15, :] = marked[0, :, 19, :] = True  # The row midway between them is the only one to see neither.
    x[marked] = mark
    model = convolution(side=side)
    assert mixes(tune, model)
    got, expected = run(tune, model, x, "--threads", 1), convolve(x, learned())
    is_reached = convolve(marked, np.ones(FILTERS)) > 0
    np.testing.assert_allclose(got[~is_reached], expected[~is_reached], atol=2e-5)
    if mark != 3e38:
        np.testing.assert_allclose(
            got[is_reached], expected[is_reached], atol=1e-5 * abs(np.nan_to_num(mark, posinf=0))
        )


def test_a_channel_in_other_units_does_not_hide_an_outlier(tune, convolution):
    x, w = np.random.default_rng(0).standard_normal((1, 64, SIDE, SIDE)).astype(np.float32), learned()
    x[:, 0] *= 1e6
    w[:, 0] /= 1e6
    x[0, 3, 9, 9] = -9999
    model = convolution(weights=w)
    assert mixes(tune, model)
    errors = abs(run(tune, model, x, "--threads", 1) - convolve(x, w))
    errors[..., 8:11, 8:11] = 0
    assert errors.max() < 3e-5


def test_an_empty_window_sums_to_zero(tune, convolution):
    x = np.random.default_rng(0).standard_normal((1, 64, SIDE, SIDE)).astype(np.float32)
    x[..., 6:13, 10:] = 0
    assert not run(tune, convolution(), x, "--threads", 1)[..., 7:12, 11:].any()


def log_of_paired_steps(tune, model):
    """The options for a log in which every task has them, whether or not it can."""
    (tune.folder / "zen.json").write_text(json.dumps(tune.json("target") | {"cpu": "znver3"}))
    tune(model, "--target", "zen.json", "--trials", 8)
    lines = [json.loads(line) for line in tune("db", "export").stdout.splitlines()]
    for line in lines:
        if "schedule" in line:
            line["schedule"] = {"form": "paired", "decisions": {"tile.rows": 4, "tile.vectors": 2}}
    (tune.folder / "paired.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    return ["--target", "zen.json", "--db", "paired.jsonl"]


def test_a_log_cannot_bring_in_a_form_that_the_layer_forbids(tune, make_model):
    """The task is the same, so the record of the learned layer is also the counting one's."""
    graph = "g (float[128,256] x) => (float[128,1024] y) { y = MatMul(x, w) }"
    ordinary = make_model(graph, {"w": learned((256, 1024))}, path="ordinary.onnx")
    options = log_of_paired_steps(tune, ordinary)

    def form_of(model, *more):
        (task,) = tune.json("inspect", model, *options, *more)["tasks"]
        return task["schedule"].split()[0], task["coverage"]

    assert form_of(ordinary) == ("paired", "tuned")
    assert form_of(ordinary, "--exact") == ("direct", "tuned")
    rng = np.random.default_rng(0)
    x, w = (rng.integers(0, 9, shape).astype(np.float32) for shape in ((128, 256), (256, 1024)))
    counting = make_model(graph, {"w": w})
    assert form_of(counting) == ("direct", "tuned")
    np.testing.assert_array_equal(run(tune, counting, x, *options), x.astype(int) @ w.astype(int))
    borrowing = make_model(graph.replace("128", "120"), {"w": w})
    assert form_of(borrowing) == ("direct", "default")


def test_the_projections_of_a_transformer_may_pair_their_steps(tune, make_model):
    graph = """g (float[1,128,256] x, float[1,1,128,128] mask) => (float[1,128,256] y) {
        q = MatMul(x, wq) k = MatMul(x, wk) v = MatMul(x, wv)
        seen = Attention<q_num_heads=4, kv_num_heads=4>(q, k, v, mask)
        total = Add(x, seen)
        y = LayerNormalization(total, scale)
    }"""
    model = make_model(graph, {"wq": (256, 256), "wk": (256, 256), "wv": (256, 256), "scale": (256,)}, opset=23)
    log = log_of_paired_steps(tune, model)
    (projection,) = (task for task in tune.json("inspect", model, *log)["tasks"] if task["count"] == 3)
    assert projection["schedule"].startswith("paired")
