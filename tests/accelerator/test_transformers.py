"""Transformers on hardware with Gemmini's normaliser and transposer, against ONNX Runtime."""

import numpy as np
import pytest

TARGET = ("--target", "gemmini16-transformer", "--host-speed", "0.0001")
TOKENS, WIDTH = 21, 40
LOWEST = np.finfo(np.float32).min


def integers(*values):
    return np.array(values, np.int64)


def normal(seed, *shape):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


CONSTANTS = {
    "gain": 1 + normal(1, WIDTH) / 4,
    "shift": normal(2, WIDTH) / 4,
    "half": np.float32(0.5),
    "one": np.float32(1),
    "two": np.float32(2),
    "root": np.float32(2**0.5),
    "tiny": np.float32(1e-6),
    "heads": integers(2, TOKENS, 2, WIDTH // 2),
    "tokens": integers(2, TOKENS, WIDTH),
    "flat": integers(4, TOKENS, TOKENS),
    "square": integers(2, 2, TOKENS, TOKENS),
    "causal": np.triu(np.full((TOKENS, TOKENS), -np.inf, np.float32), 1),
    "token": normal(3, 2, 1, WIDTH),
    "positions": normal(4, 1, TOKENS + 1, WIDTH),
    "mixer": normal(5, TOKENS, TOKENS) / 4,
}

SCORES = """r = Reshape(a, heads)
            q = Transpose<perm=[0,2,1,3]>(r)
            k = Transpose<perm=[0,2,3,1]>(r)
            u = MatMul(q, k)
            s = Div(u, many)
            """
VALUES = """
            o = MatMul(p, q)
            t = Transpose<perm=[0,2,1,3]>(o)
            m = Reshape(t, tokens)"""
WRITTEN_OUT_NORM = """mean = ReduceMean<axes=[-1]>(a)
                      d = Sub(a, mean)
                      e = Pow(d, two)
                      v = ReduceMean<axes=[-1]>(e)
                      f = Add(v, tiny)
                      g = Sqrt(f)
                      """
WRITTEN_OUT_GELU = "d = Div(a, root)\n e = Erf(d)\n f = Add(e, one)\n g = Mul(a, f)\n m = Mul(g, half)"

# Each makes `m` from `a`, between two products.
SUPPORTED = {
    "attention": SCORES + "p = Softmax(s)" + VALUES,
    "padding_mask": SCORES + "l = Add(s, mask)\n p = Softmax(l)" + VALUES,
    "constant_mask": SCORES + "l = Add(causal, s)\n p = Softmax(l)" + VALUES,
    "layer_norm": "m = LayerNormalization(a, gain, shift)",
    "written_out_norm": WRITTEN_OUT_NORM + "h = Div(d, g)\n i = Mul(h, gain)\n m = Add(i, shift)",
    "bare_norm": WRITTEN_OUT_NORM + "again = Sub(a, mean)\n m = Div(again, g)",
    "written_out_gelu": WRITTEN_OUT_GELU,
    "embeddings": "c = Concat<axis=1>(token, a)\n m = Add(c, positions)",
    "token_mixing": "t = Transpose<perm=[0,2,1]>(a)\n u = MatMul(t, mixer)\n m = Transpose<perm=[0,2,1]>(u)",
}


@pytest.fixture
def between_products(make_model, make_data_set):
    def make(body, size=1.0, opset=17):
        graph = f"""g (float[2,{TOKENS},{WIDTH}] x, float[2,1,1,{TOKENS}] mask) => (float[] y) {{
            a = MatMul(x, first)
            {body}
            y = MatMul(m, last) }}"""
        weights = {"first": normal(6, WIDTH, WIDTH) * size / WIDTH**0.5, "last": normal(7, WIDTH, WIDTH)}
        model = make_model(graph, weights | CONSTANTS | {"many": np.float32(16)}, opset=opset)
        mask = np.zeros((2, 1, 1, TOKENS), np.float32)
        mask[0, ..., 15:] = mask[1, ..., 4:] = LOWEST
        make_data_set(model, {"x": normal(8, 2, TOKENS, WIDTH), "mask": mask})
        return model

    return make


def partition(tune, model, *options):
    report = tune.json("inspect", model, *TARGET, *options)
    return {node["name"]: node["reason"] for node in report["nodes"] if node["device"] == "cpu"}, report["region_count"]


def verify(tune, model, *options):
    tune("verify", model, *TARGET, *options, "--calibrate", ".", "--test-data", ".", "--rel-l2", 0.04)


@pytest.mark.parametrize("name", SUPPORTED)
def test_a_transformers_parts_form_one_region_and_are_right(tune, between_products, name):
    model = between_products(SUPPORTED[name])
    assert partition(tune, model) == ({}, 1)
    verify(tune, model)


@pytest.mark.parametrize("size", [0.01, 30])
def test_the_integer_constants_suit_small_and_large_values(tune, between_products, size):
    body = 'g = Gelu<approximate="tanh">(a)\n n = LayerNormalization<epsilon=1e-12>(g, gain)\n p = Softmax(a)\n'
    model = between_products(body + "m = Add(n, p)", size, opset=20)
    assert partition(tune, model) == ({}, 1)
    verify(tune, model)


@pytest.mark.parametrize(
    ("body", "options", "node", "reason"),
    [
        (SUPPORTED["padding_mask"], ("--deny-op", "Softmax"), "make_l", "is on the CPU"),
        (SUPPORTED["written_out_norm"], ("--deny-op", "Sqrt"), "make_mean", "it averages the axes"),
        (WRITTEN_OUT_GELU, ("--deny-op", "Erf"), "make_e", "it is denied"),
        (WRITTEN_OUT_GELU.replace("a, root", "a, two"), (), "make_e", "needs the table extension"),
        (
            SCORES + "l = Add(s, mask)\n f = Reshape(l, flat)\n g = Softmax(f)\n p = Reshape(g, square)" + VALUES,
            (),
            "make_l",
            "may add a mask",
        ),
        ("m = LayerNormalization<axis=1>(a, gain)", (), "make_m", "several axes"),
    ],
    ids=["denied_softmax", "denied_root", "denied_erf", "not_gelu", "distant_mask", "two_axes"],
)
def test_what_the_normaliser_may_not_do_stays_on_the_cpu(tune, between_products, body, options, node, reason):
    model = between_products(body)
    assert reason in partition(tune, model, *options)[0][node]
    verify(tune, model, *options)


@pytest.mark.parametrize("sharpness", [0.1, 3])
def test_attention_is_right_for_any_number_of_unmasked_keys(tune, make_model, run_onnxruntime, tmp_path, sharpness):
    keys = 180
    graph = f"""g (float[{keys},24] x, float[{keys}] mask) => (float[] y) {{
        q = MatMul(x, first)
        k = MatMul(x, second)
        s = Gemm<transB=1, alpha={sharpness / 24**0.5}>(q, k)
        l = Add(s, mask)
        p = Softmax(l)
        y = MatMul(p, k) }}"""
    model = make_model(graph, {"first": normal(1, 24, 24) / 5, "second": normal(2, 24, 24) / 5})

    def sample(name, kept):
        inputs = {
            "x": normal(3, keys, 24) + 0.5,
            "mask": np.where(np.arange(keys) < kept, 0, LOWEST).astype(np.float32),
        }
        np.savez(tmp_path / name, **inputs)
        return inputs

    sample("all.npz", keys)
    tune("build", model, *TARGET, "--calibrate", "all.npz", "-o", "model.so")
    for kept in (keys, 90, 12, 2):
        expected = run_onnxruntime(model, sample("in.npz", kept))["y"]
        tune("run", "model.so", "--inputs", "in.npz", "--outputs", "out.npz")
        assert np.linalg.norm(np.load(tmp_path / "out.npz")["y"] - expected) < 0.07 * np.linalg.norm(expected), kept


def test_tokens_of_an_open_number_are_normalised_in_chunks(tune, make_model, make_data_set):
    graph = f"""g (float[batch,length,{WIDTH}] x) => (float[] y) {{
        a = MatMul(x, first)
        n = LayerNormalization(a, gain, shift)
        g = Gelu(n)
        p = Softmax(g)
        y = MatMul(p, first) }}"""
    model = make_model(graph, {"first": normal(1, WIDTH, WIDTH)} | CONSTANTS, opset=20)
    make_data_set(model, {"x": normal(2, 3, 50, WIDTH)})
    assert partition(tune, model) == ({}, 1)
    tune("verify", model, *TARGET, "--calibrate", ".", "--test-data", ".", "--rel-l2", 0.07)


@pytest.mark.parametrize("zero", [0, -90])
def test_a_qdq_models_gelu_keeps_its_scales(tune, make_model, make_data_set, zero):
    def pair(name, key):
        return f"{name}_q = QuantizeLinear({name}, step, {key})\n{name}_d = DequantizeLinear({name}_q, step, {key})"

    graph = f"""g (float[{TOKENS},{WIDTH}] x) => (float[] y_d) {{
        {pair("x", "middle")}
        a = MatMul(x_d, w)
        {pair("a", "shifted")}
        g = Gelu(a_d)
        {pair("g", "zero")}
        y = MatMul(g_d, w)
        {pair("y", "middle")} }}"""
    constants = {"step": np.float32(0.03), "middle": np.int8(0), "shifted": np.int8(20), "zero": np.int8(zero)}
    model = make_model(graph, constants | {"w": normal(1, WIDTH, WIDTH) / 7}, opset=20)
    make_data_set(model, {"x": normal(2, TOKENS, WIDTH)})
    assert ("the normaliser adds none" in partition(tune, model)[0].get("make_g", "")) == (zero != 0)
    tune("verify", model, *TARGET, "--test-data", ".", "--rel-l2", 0.05)


def test_an_epsilon_that_matters_is_not_ignored(tune, between_products):
    verify(tune, between_products(SUPPORTED["layer_norm"], size=0.003))


def test_an_early_softmax_spans_the_later_axes(tune, between_products):
    assert "several axes" in partition(tune, between_products("m = Softmax(a)", opset=12))[0]["make_m"]
