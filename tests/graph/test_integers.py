"""Quantised models run as integer kernels, which are exact on every target."""

import numpy as np
import pytest

from frontend.oracle_models import codes

TARGETS = ["host", "x86-64", "x86-64-v2"]
BYTES = [np.uint8, np.int8]


def run(tune, model, inputs, *options):
    np.savez(model.parent / "in.npz", **inputs)
    tune("run", model, "--inputs", "in.npz", "--outputs", "out.npz", *options)
    return np.load(model.parent / "out.npz")["y"]


def convolve(x, w, stride, groups):
    """With one pixel of padding, in 64 bits."""
    padded = np.pad(x[0].astype(np.int64), ((0, 0), (1, 1), (1, 1)))
    windows = np.lib.stride_tricks.sliding_window_view(padded, w.shape[2:], (1, 2))[:, ::stride, ::stride]
    windows = windows.reshape(groups, -1, *windows.shape[1:])
    y = np.einsum("gchwyx,gkcyx->gkhw", windows, w.astype(np.int64).reshape(groups, -1, *w.shape[1:]))
    return y.reshape(1, -1, *y.shape[2:])


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(("a_type", "b_type"), [(a, b) for a in BYTES for b in BYTES])
def test_a_product_of_extreme_bytes_is_exact(a_type, b_type, target, make_model, tune):
    a, b, a_zero, b_zero = codes(a_type, 9, 70), codes(b_type, 70, 37), codes(a_type), codes(b_type, 37)
    # Two such products in a row saturate a 16-bit sum.
    a[0], b[:, 0], b[:, 1] = np.iinfo(a_type).max, np.iinfo(b_type).max, np.iinfo(b_type).min
    name = np.dtype(a_type).name
    graph = f"g ({name}[9,70] a, {name} a_zero) => (int32[9,37] y) {{ y = MatMulInteger(a, b, a_zero, b_zero) }}"
    model = make_model(graph, {"b": b, "b_zero": b_zero})
    expected = (a.astype(np.int64) - a_zero) @ (b.astype(np.int64) - b_zero)
    np.testing.assert_array_equal(run(tune, model, {"a": a, "a_zero": a_zero}, "--target", target), expected)


@pytest.mark.parametrize("byte", BYTES)
@pytest.mark.parametrize(("channels", "groups", "stride"), [(3, 1, 2), (20, 1, 1), (18, 2, 1), (24, 24, 2)])
def test_a_qdq_convolution_rounds_once(byte, channels, groups, stride, make_model, tune):
    """The scales are powers of two, so ties are common and the only right answer is known."""
    x, w = codes(byte, 1, channels, 9, 11), codes(np.int8, 24, channels // groups, 3, 3)
    bias = codes(np.int8, 24).astype(np.int32) * 64
    scales = (2.0 ** -(np.arange(24) % 3 + 6)).astype(np.float32)
    x_zero, y_zero = byte(37), byte(11)
    name = np.dtype(byte).name
    graph = f"""g ({name}[1,{channels},9,11] x) => ({name}[1,24,h,w] y) {{
        real_x = DequantizeLinear(x, half, x_zero)
        real_w = DequantizeLinear<axis=0>(weights, scales)
        real_bias = DequantizeLinear<axis=0>(bias, bias_scales)
        conv = Conv<pads=[1,1,1,1], strides=[{stride},{stride}], group={groups}>(real_x, real_w, real_bias)
        relu = Relu(conv)
        y = QuantizeLinear(relu, two, y_zero)
    }}"""
    constants = {"weights": w, "bias": bias, "scales": scales, "bias_scales": scales / 2}
    constants |= {"half": np.float32(0.5), "two": np.float32(2), "x_zero": x_zero, "y_zero": y_zero}
    model = make_model(graph, {key: np.asarray(value) for key, value in constants.items()})

    total = convolve(x.astype(np.int64) - x_zero, w, stride, groups) + bias[:, None, None]
    steps = np.round(np.maximum(total * scales[:, None, None] / 4, 0))
    np.testing.assert_array_equal(run(tune, model, {"x": x}), np.minimum(steps + y_zero, np.iinfo(byte).max))


@pytest.mark.parametrize("byte", BYTES)
@pytest.mark.parametrize("sign", [1, -1])
def test_a_qdq_block_matches_onnx_runtime(byte, sign, make_model, run_onnxruntime, tune):
    graph = """g (float[1,8,10,10] x) => (float[1,25,25] y) {
        q = QuantizeLinear(x, step, zero)
        dq = DequantizeLinear(q, signed_step, zero)
        pool = MaxPool<kernel_shape=[3,3], pads=[1,1,1,1], strides=[2,2]>(dq)
        pool_q = QuantizeLinear(pool, step, zero)
        pool_dq = DequantizeLinear(pool_q, step, zero)
        rows = Reshape(pool_dq, shape)
        columns = Transpose<perm=[0,2,1]>(rows)
        y = MatMul(columns, rows)
    }"""
    constants = {"step": np.float32(1 / 32), "signed_step": np.float32(sign / 32), "zero": byte(70)}
    model = make_model(graph, {key: np.asarray(value) for key, value in (constants | {"shape": [1, 8, 25]}).items()})
    inputs = {"x": np.random.default_rng(0).standard_normal((1, 8, 10, 10), np.float32)}
    np.testing.assert_array_equal(run(tune, model, inputs), run_onnxruntime(model, inputs)["y"])
