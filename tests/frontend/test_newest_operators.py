"""What the node tests leave out of opsets 28 and 29: open sizes, every format, and bad nodes.

ONNX Runtime lacks these operators. The oracle is the newest ONNX's reference, which runs this file as a program.
"""

import math
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
from newest_onnx import run_with_newest_onnx, write_case

import tilewright

RNG = np.random.default_rng(5)


def codes(dtype, *shape, below=None):
    limits = np.iinfo(dtype)
    return RNG.integers(0 if below else limits.min, below - 1 if below else limits.max, shape, dtype, endpoint=True)


def normal(*shape):
    return RNG.standard_normal(shape, np.float32)


def every(dtype):
    return np.arange(64, dtype=np.uint8).view(dtype)


def gguf_model(name, elements, size):
    node = f'y = DequantizePacked<format="gguf:{name}", shape=[150,{2 * elements}]>(x)'
    return f"(uint8[{300 * size}] x) => (y) {{ {node} }}", [[codes(np.uint8, 300 * size)]]


def gguf_product_model(name, elements, size):
    stored = codes(np.uint8, 40 * 512 // elements * size) & 0x37  # So that every scale is finite and small.
    graph = f"""(float[n,512] x) => (y) <uint8[{stored.size}] stored = {{{",".join(map(str, stored))}}}> {{
        w = DequantizePacked<format="gguf:{name}", shape=[40,512]>(stored) y = Gemm<transB=1>(x, w) }}"""
    return graph, [[np.eye(512, dtype=np.float32)[rows]] for rows in ([300], slice(None))]


def packing_model(radix, size, word):
    spelling = f"bits={radix.bit_length() - 1}" if size is None else f"radix={radix}, group_size={size}"
    graph = f"""(uint8[n,m] x, int64 count) => (y, z) {{
        y = Pack<axis=0, output_type={word}, {spelling}>(x) z = Unpack<axis=0, {spelling}>(y, count) }}"""
    return graph, [[codes(np.uint8, n, 3, below=radix), np.array(n)] for n in (0, 1, 8, 101)]


def scatter_model(name, dtype):
    graph = f"""({name}[n,m] x, int32[k,m] at, int32[k,1] rows, {name}[k,m] u) => (y, z) {{
        y = ScatterElements<reduction="mean">(x, at, u) z = ScatterND<reduction="mean">(x, rows, u) }}"""
    values = normal if name == "float" else lambda *shape: codes(dtype, *shape)
    runs = [
        [values(n, 5), codes(np.int32, k, 5, below=2 * n) - n, codes(np.int32, k, 1, below=n), values(k, 5)]
        for n, k in [(4, 9), (6, 2)]
    ]
    return graph, runs


def linear_attention_model(attributes, queries, keys, values, decays, betas):
    widths = {"q": 4 * queries, "k": 4 * keys, "v": 3 * values, "decay": decays, "beta": betas}
    inputs = ", ".join(f"float[b,t,{width}] {name}" for name, width in widths.items())
    graph = f"""({inputs}, float[b,{values},4,3] past) => (y, present, states) {{
        y, present, states = LinearAttention<{attributes}>(q, k, v, past, decay, beta) }}"""
    sizes = [(2, 5), (1, 1), (3, 0)]
    return graph, [[*(normal(b, t, w) / 3 for w in widths.values()), normal(b, values, 4, 3)] for b, t in sizes]


def window_model(attributes, more_inputs, more_arguments, more):
    graph = f"""(float[b,4,s,8] q, float[b,2,t,8] k, float[b,2,t,8] v{more_inputs}) => (y) {{
        y = Attention<{attributes}>(q, k, v{more_arguments}) }}"""
    sizes = [(1, 9), (20, 20), (12, 3)]
    return graph, [[normal(2, 4, s, 8), normal(2, 2, t, 8), normal(2, 2, t, 8), *more(t)] for s, t in sizes]


GGUF_BLOCKS = {
    "q1_0": (128, 18), "q2_0": (64, 18), "q4_0": (32, 18), "q4_1": (32, 20), "q5_0": (32, 22), "q5_1": (32, 24),
    "q8_0": (32, 34), "q8_1": (32, 36), "q2_k": (256, 84), "q3_k": (256, 110), "q4_k": (256, 144), "q5_k": (256, 176),
    "q6_k": (256, 210), "q8_k": (256, 292), "iq4_nl": (32, 18), "iq4_xs": (256, 136), "tq1_0": (256, 54),
    "tq2_0": (256, 66), "mxfp4": (32, 17), "nvfp4": (64, 36),
}  # fmt: skip
GROUPINGS = [
    (2, None, 12),
    (8, None, 2),
    (16, None, 2),
    (128, None, 12),
    (3, 5, 2),
    (5, 3, 12),
    (3, 39, 2),
    (255, 7, 12),
]
STEPS = np.arange(-31, 31, 1 / 32, dtype=np.float32)  # Every tie between 6-bit floats, and beyond their range.
PAST = ", float[b,2,p,8] pk, float[b,2,p,8] pv"

# By name: the graph, and the inputs of each run.
MODELS = {
    **{name: gguf_model(name, *block) for name, block in GGUF_BLOCKS.items()},
    **{f"product_with_{name}": gguf_product_model(name, *block) for name, block in GGUF_BLOCKS.items()},
    **{"packing_{}_{}_{}".format(*grouping): packing_model(*grouping) for grouping in GROUPINGS},
    "scattered_mean_of_floats": scatter_model("float", np.float32),
    "scattered_mean_of_int8": scatter_model("int8", np.int8),
    "scattered_mean_of_int64": scatter_model("int64", np.int64),
    "scattered_mean_of_uint64": scatter_model("uint64", np.uint64),
    "queries_share_states": linear_attention_model("q_num_heads=4, kv_num_heads=2", 4, 2, 2, 8, 1),
    "states_share_keys": linear_attention_model("q_num_heads=2, kv_num_heads=2, v_num_heads=6", 2, 2, 6, 6, 6),
    "window_on_both_sides": window_model("left_window_size=2, right_window_size=1", "", "", lambda t: []),
    "window_after_a_past": window_model(
        "is_causal=1, left_window_size=3", PAST, ", , pk, pv", lambda t: [normal(2, 2, 5, 8), normal(2, 2, 5, 8)]
    ),
    "window_before_padding": window_model(
        "right_window_size=0", ", int64[b] n", ", , , , n", lambda t: [np.array([t, t - 2])]
    ),
    "dilated_causal_convolution": (
        """(float[b,3,t] x, float[3,1,3] w, float[3] c, float[b,3,4] past) => (y, present) {
            y, present = CausalConvWithState<dilation=2, activation="silu">(x, w, c, past) }""",
        [[normal(2, 3, t), normal(3, 1, 3), normal(3), normal(2, 3, 4)] for t in (0, 1, 37)],
    ),
    "grouped_product": (
        "(float[m,5] x, float[g,5,19] w, int64[m,s] at) => (y) { y = GroupedMatMul(x, w, at) }",
        [[normal(m, 5), normal(g, 5, 19), codes(np.int64, m, 2, below=g)] for m, g in [(1, 3), (9, 4)]],
    ),
    "long_cumulative_log_sum_exp": (
        "(float[n,m] x) => (y) { y = LogCumSumExp(x) }", [[normal(5000, 1)], [normal(7, 300) * 50]]
    ),
    "six_bit_floats_from_files": (
        """(float6e2m3[n] a, float6e3m2[n] b, float s) => (x, y) { x = Cast<to=1>(a) y = DequantizeLinear(b, s) }""",
        [[every(ml_dtypes.float6_e2m3fn)[-n:], every(ml_dtypes.float6_e3m2fn)[-n:], normal()] for n in (1, 2, 3, 64)],
    ),
    "six_bit_floats_to_files": (
        """(float[n] x, float s) => (a, b, c) {
            a = Cast<to=27>(x) b = Cast<to=28>(x) c = QuantizeLinear<output_dtype=28>(x, s) }""",
        [[x, np.array(0.5, np.float32)] for x in (STEPS, STEPS[1000:1003], np.float32([np.inf, -np.inf]))],
    ),
    "six_bit_floats_in_a_list": (
        "(float[3] x) => (y) <float6e2m3[3] w = {1, 31, 44}> { f = Cast<to=1>(w) y = Mul(x, f) }", [[normal(3)]]
    ),
}  # fmt: skip


def write_cases(folder):
    from onnx.reference import ReferenceEvaluator

    np.seterr(all="ignore")
    for name, (graph, runs) in MODELS.items():
        model = onnx.parser.parse_model(f'<ir_version: 14, opset_import: ["" : 29]> g {graph}')
        reference = ReferenceEvaluator(model)
        outputs = [reference.run(None, dict(zip(reference.input_names, run, strict=True))) for run in runs]
        write_case(folder / name, model, zip(runs, outputs, strict=True))


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    folder = tmp_path_factory.mktemp("newest")
    run_with_newest_onnx(__file__, folder)
    return folder


@pytest.mark.parametrize("name", MODELS)
def test_one_library_agrees_with_the_reference(name, cases, tune):
    tune("build", cases / name / "model.onnx", "-o", "model.so")
    tune("verify", "model.so", "--test-data", cases / name, "--rtol", "1e-5", "--atol", "2e-6")


@pytest.mark.parametrize("name", sorted(GGUF_BLOCKS.keys() - {"q4_1", "q5_1", "q2_k", "q4_k", "q5_k"}))
def test_weights_without_minimums_stay_packed(name, cases, tune):
    [task] = tune.json("db", "explain", cases / f"product_with_{name}/model.onnx")["tasks"]
    assert task["schedule"].startswith("panels")


@pytest.mark.parametrize(("name", "dtype"), [("float", np.float32), ("double", np.float64)])
def test_expm1_is_precise_at_every_magnitude(name, dtype, make_model, tune, tmp_path):
    x = np.outer([1, -1], np.r_[np.geomspace(1e-30, 80, 999), np.linspace(0.3, 0.7, 99)]).ravel().astype(dtype)
    np.save(tmp_path / "x.npy", x)
    tune(
        "run",
        make_model(f"g ({name}[n] x) => (y) {{ y = Expm1(x) }}", opset=29),
        "--inputs",
        "x.npy",
        "--outputs",
        "y.npy",
    )
    np.testing.assert_allclose(np.load(tmp_path / "y.npy"), list(map(math.expm1, x)), rtol=4 * np.finfo(dtype).eps)


def test_log_softmax_is_precise_at_every_margin(make_model, tune, tmp_path):
    x = -np.abs(normal(200, 37)) - np.linspace(0, 60, 200, dtype=np.float32)[:, None]
    x[:, 5] = 0
    np.save(tmp_path / "x.npy", x)
    tune("run", make_model("g (float[n,m] x) => (y) { y = LogSoftmax(x) }"), "--inputs", "x.npy", "--outputs", "y.npy")
    others = np.exp(np.delete(x, 5, axis=1).astype(np.float64)).sum(axis=1, keepdims=True)
    np.testing.assert_allclose(np.load(tmp_path / "y.npy"), x - np.log1p(others), rtol=1e-6)


def test_python_takes_and_gives_six_bit_floats(make_model):
    model = onnx.load(make_model("g (float[n] x) => (y) { y = Cast<to=28>(x) }", opset=28))
    model.graph.input[0].type.tensor_type.elem_type = 27
    x = every(ml_dtypes.float6_e2m3fn)
    [y] = tilewright.InferenceSession(model.SerializeToString()).run(None, {"x": x})
    assert y.dtype == ml_dtypes.float6_e3m2fn
    assert y.tobytes() == x.astype(np.float32).astype(y.dtype).tobytes()


def test_a_remainder_of_zero_has_the_sign_of_the_divisor(make_model, tune, tmp_path):
    a, b = np.float32([0, -0.0, 6, -6, 0, -0.0, 6, -6]), np.float32([3, -3]).repeat(4)
    np.savez(tmp_path / "in.npz", a=a, b=b)
    model = make_model("g (float[n] a, float[n] b) => (y) { y = Mod(a, b) }", opset=28)
    tune("run", model, "--inputs", "in.npz", "--outputs", "y.npy")
    assert np.load(tmp_path / "y.npy").tobytes() == np.mod(a, b).tobytes()


@pytest.mark.parametrize(
    ("opset", "node", "cause"),
    [
        (30, "Relu(x)", "the model uses opset 30, and the newest supported is 29"),
        (27, "BitShift(i, i)", "is int32, but at opset 27 it takes uint8, uint16, uint32, uint64"),
        (28, "ReduceLogSum(i)", "is int32, but at opset 28 it takes float32, float16, float64, bfloat16"),
        (28, "GatherND(x, i)", "is int32, but at opset 28 it takes int64"),
        (27, "Mod(x, x)", "before opset 28, floats need the attribute fmod=1"),
        (28, "Gemm(x, x)", "its rank must be 2"),
        (29, "Log1p(i)", "is int32, but at opset 29 it takes float32"),
        (29, "GeGLU(x)", "it has 1 inputs, but needs at least 2"),
        (29, "SwiGLU(x, one)", "its shape must be [2,2,2,2]"),
        (29, "Attention<left_window_size=-2>(x, x, x)", "must be -1 or more"),
        (29, "Pack<bits=3, radix=3>(b)", "either the attribute 'bits', or 'radix' and 'group_size'"),
        (29, "Pack<radix=3, group_size=40>(b)", "does not fit in an int64"),
        (29, "Unpack<bits=4>(b, count)", "does not have the length that the count of codes needs"),
        (29, 'DequantizePacked<format="gguf:iq1_s", shape=[256]>(b)', "the format 'gguf:iq1_s' is not supported"),
        (29, 'DequantizePacked<format="gguf:q4_0", shape=[16]>(b)', "must end with a multiple of 32"),
        (29, 'DequantizePacked<format="gguf:q4_0", shape=[64]>(b)', "its shape must be [36]"),
    ],
)
def test_a_bad_node_is_refused(opset, node, cause, make_model, tune):
    graph = f"g (float[2,2,2,2] x, int32[1] i, uint8[18] b) => (y) {{ y = {node} }}"
    model = make_model(graph, {"one": np.float32([1]), "count": np.array(3)}, opset=opset)
    assert cause in tune.refuses("build", model, "-o", "model.so")


if __name__ == "__main__":
    write_cases(Path(sys.argv[1]))
