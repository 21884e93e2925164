"""What ONNX's node tests leave out: one library at several sizes, rare forms, and every code of the narrow types."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

RNG = np.random.default_rng(3)


def floats(*values):
    return np.array(values, np.float32)


def integers(*values):
    return np.array(values, np.int64)


def codes(dtype, *shape):
    return RNG.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


IMAGE = "float[n,4,h,w] x"
IMAGES = [{"x": (1, 4, 7, 10)}, {"x": (2, 4, 12, 5)}]
BOXES = floats([0, 0, 9, 6], [1.5, 2.25, 3, 4], [-3, -2, 20, 30], [4, 4, 4, 4])

# By name: the opset, the inputs, the nodes, the weights, and the inputs of each run, as shapes or as arrays.
MODELS = {
    "either_side_broadcasts": (
        17, "float[a,b] x, float[c,d] z", "s = Add(x, z) t = Mul(s, x) y = Sub(z, t)", {},
        [{"x": (3, 20), "z": (3, 20)}, {"x": (1, 20), "z": (3, 1)}, {"x": (0, 1), "z": (1, 5)}],
    ),
    "positions_cut_from_a_table": (
        17, "float[n,s] x", "end = Shape<start=1>(x) cut = Slice(table, zero, end) y = Add(x, cut)",
        {"table": (16,), "zero": integers(0)}, [{"x": (2, 16)}, {"x": (3, 1)}, {"x": (1, 0)}],
    ),
    "slices_past_both_ends": (
        17, "float[n,m] x", "y = Slice(x, starts, ends, axes, steps)",
        {"starts": integers(-4, 5), "ends": integers(9, -(2**63)), "axes": integers(0, 1), "steps": integers(2, -3)},
        [{"x": (1, 1)}, {"x": (11, 9)}, {"x": (20, 4)}, {"x": (0, 3)}],
    ),
    "slices_backwards_to_the_largest_integer": (
        17, "float[n,m] x, int64[1] end", "t = Slice(x, starts, ends, axes, steps) y = Slice(t, last, end, last, last)",
        {"starts": integers(-1, 3), "ends": integers(2**63 - 1, 2**31 - 1), "axes": integers(0, 1),
         "steps": integers(-1, -2), "last": integers(-1)},
        [{"x": (5, 6), "end": integers(end)} for end in (2**63 - 1, 2**31 - 1, 0, 9)],
    ),
    "product_that_ignores_its_addend": (
        17, "float[n,3] x", "y = Gemm<beta=0.0>(x, w, c)", {"w": (3, 2), "c": (2,)}, [{"x": (4, 3)}],
    ),
    "same_padding": (
        17, IMAGE, 'c = Conv<auto_pad="SAME_LOWER", strides=[2,3]>(x, k) '
        'y = AveragePool<auto_pad="SAME_UPPER", kernel_shape=[3,2], strides=[2,1]>(c)', {"k": (3, 4, 4, 3)}, IMAGES,
    ),
    "pool_rounds_up": (
        19, IMAGE, "y = AveragePool<ceil_mode=1, count_include_pad=1, kernel_shape=[3,3], strides=[2,3], "
        "pads=[1,0,1,2]>(x)", {}, IMAGES,
    ),
    "transposed_convolution": (
        17, IMAGE, "y = ConvTranspose<group=2, strides=[3,2], dilations=[1,2], pads=[4,0,1,3], "
        "output_padding=[2,1]>(x, k, b)", {"k": (4, 3, 5, 3), "b": (6,)}, IMAGES,
    ),
    "fractional_resize": (
        19, IMAGE, 'near = Resize<nearest_mode="floor">(x, , up) y = Resize<mode="linear">(near, , down)',
        {"up": floats(1, 1, 1.7, 3), "down": floats(1, 1, 0.5, 0.4)}, IMAGES,
    ),
    "reflection_and_wrapping": (
        19, IMAGE, 'r = Pad<mode="reflect">(x, pads) y = Pad<mode="wrap">(r, pads)',
        {"pads": integers(0, 0, 3, 1, 0, 0, 0, 4)}, IMAGES,
    ),
    "adaptive_roi_align": (
        16, f"{IMAGE}, float[r,4] boxes, int64[r] images",
        "y = RoiAlign<output_height=2, output_width=3, spatial_scale=0.75>(x, boxes, images)", {},
        [
            {"x": (2, 4, 7, 10), "boxes": BOXES, "images": integers(1, 0, 1, 0)},
            {"x": (1, 4, 3, 3), "boxes": (0, 4), "images": integers()},
        ],
    ),
    "max_roi_pool": (
        17, IMAGE, "y = MaxRoiPool<pooled_shape=[2,3], spatial_scale=0.75>(x, boxes)",
        {"boxes": np.insert(np.abs(BOXES), 0, 0, axis=1)}, IMAGES,
    ),
    "lp_pools": (18, IMAGE, "p = LpPool<p=3, kernel_shape=[2,2]>(x) y = GlobalLpPool<p=1>(p)", {}, IMAGES),
    "unpool_into_the_original_shape": (
        17, IMAGE, "p, where = MaxPool<kernel_shape=[2,2], strides=[2,2]>(x) shape = Shape(x) "
        "y = MaxUnpool<kernel_shape=[2,2], strides=[2,2]>(p, where, shape)", {}, IMAGES,
    ),
    "batch_norm_for_each_position": (
        7, "float[n,2,3] x", "y = BatchNormalization<spatial=0>(x, scale, bias, mean, variance)",
        {"scale": (2, 3), "bias": (2, 3), "mean": (2, 3), "variance": floats([1, 2, 3], [4, 5, 6])}, [{"x": (4, 2, 3)}],
    ),
    "experimental_operators": (
        8, IMAGE, "a = ImageScaler<scale=0.5, bias=[1.0,2.0,-3.0,0.0]>(x) b = Affine<alpha=2.0, beta=-1.0>(a) "
        "c = ParametricSoftplus<alpha=0.5, beta=0.25>(b) d = ScaledTanh<alpha=3.0, beta=0.5>(c) "
        "e = Crop<border=[1,2,0,1]>(d) y = DynamicSlice(e, one, three, one)",
        {"one": integers(1), "three": integers(3)}, IMAGES,
    ),
    "einsum_of_three": (
        17, "float[n,3,3] x", 'y = Einsum<equation="bii,ij,kj->kb">(x, u, v)', {"u": (3, 5), "v": (2, 5)},
        [{"x": (4, 3, 3)}, {"x": (1, 3, 3)}],
    ),
    "fourier_transform_of_any_length": (
        17, "float[1,n,1] x", "y = DFT<onesided=1>(x)", {}, [{"x": (1, 16, 1)}, {"x": (1, 21, 1)}],
    ),
    "quantised_convolution_by_channel": (
        17, "uint8[1,4,h,w] x", "y = QLinearConv<pads=[1,1,1,1], group=2>(x, s, z, k, ks, kz, ys, z, b)",
        {
            "s": np.float32(0.5), "z": np.uint8(120), "ys": np.float32(8), "b": np.arange(6, dtype=np.int32) * 99,
            "k": codes(np.uint8, 6, 2, 3, 3), "ks": floats(1, 2, 4, 1, 2, 4) / 512, "kz": np.full(6, 128, np.uint8),
        },
        [{"x": codes(np.uint8, 1, 4, 5, 6)}],
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", MODELS)
def test_one_library_agrees_with_onnx_runtime(name, make_model, make_data_set, tune, tmp_path):
    opset, inputs, nodes, weights, runs = MODELS[name]
    model = make_model(f"g ({inputs}) => (y) {{ {nodes} }}", weights, opset=opset)
    rng = np.random.default_rng(4)
    for index, run in enumerate(runs):
        arrays = {key: rng.standard_normal(x, np.float32) if isinstance(x, tuple) else x for key, x in run.items()}
        make_data_set(model, arrays, index=index)
    tune("build", model, "-o", "model.so")
    tune("verify", "model.so", "--test-data", tmp_path)


@pytest.mark.parametrize("name", ["FLOAT8E4M3FN", "FLOAT8E4M3FNUZ", "FLOAT8E5M2", "FLOAT8E5M2FNUZ", "FLOAT4E2M1"])
def test_narrow_floats_round_as_numpy_types_do(name, make_model, tune, tmp_path):
    element = TensorProto.DataType.Value(name)
    dtype = helper.tensor_dtype_to_np_dtype(element)
    values = np.arange(16 if name == "FLOAT4E2M1" else 256, dtype=np.uint8).view(dtype).astype(np.float32)
    finite = np.sort(values[np.isfinite(values)])
    ties = (finite[1:] + finite[:-1]) / 2
    beyond = np.outer(finite[[0, -1]], floats(1.01, 1.1, 3, np.inf)).ravel()
    x = np.concatenate([values, ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf), beyond])

    graph = f"g (float[n] x) => (y) {{ narrow = Cast<to={element}, saturate=0>(x) y = Cast<to=1>(narrow) }}"
    onnx.save_tensor(numpy_helper.from_array(x), tmp_path / "x.pb")
    tune("run", make_model(graph, opset=23), "--inputs", "x.pb", "--outputs", "y.npy")
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), x.astype(dtype).astype(np.float32))


@pytest.mark.parametrize("length", [20, 64])
def test_the_ends_of_a_real_signals_spectrum_are_exactly_real(length, make_model, tune, tmp_path):
    x = np.random.default_rng(2).standard_normal((3, length, 1), np.float32)
    np.save(tmp_path / "x.npy", x)
    model = make_model(f"g (float[3,{length},1] x) => (y) {{ y = DFT<onesided=1>(x) }}")
    tune("run", model, "--inputs", "x.npy", "--outputs", "y.npy")
    y = np.load(tmp_path / "y.npy")
    np.testing.assert_allclose(y[..., 0] + 1j * y[..., 1], np.fft.rfft(x[..., 0]), atol=1e-5)
    assert not y[:, [0, -1], 1].any()
