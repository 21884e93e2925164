"""Sums of bytes stay exact at the ends of their range, in every form that computes them another way."""

import numpy as np
import pytest

SIDE = 24


def extremes(rng, low, high, shape, dtype):
    """Mostly the ends of the range. The first slice has only one end, and the second alternates between them."""
    values = rng.choice([low, high], shape).astype(dtype)
    values[0] = high if low == 0 else low
    values[1] = np.where(np.indices(shape[-2:]).sum(axis=0) % 2, low, high)
    return values


def convolved(x, w, stride, pad, groups):
    padded = np.pad(x.astype(np.float64), [(0, 0), (0, 0), (pad, pad), (pad, pad)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, w.shape[2:], axis=(2, 3))[:, :, ::stride, ::stride]
    if groups == 1:
        return np.einsum("ncyxij,ocij->noyx", windows, w, optimize=True)
    return np.einsum("ncyxij,cij->ncyx", windows, w[:, 0])


@pytest.fixture
def check_convolution(tune, make_model):
    """Returns the convolution's schedule, on a target without VNNI."""

    def check(channels, outputs, taps, stride=1, groups=1):
        rng = np.random.default_rng(channels)
        x = extremes(rng, 0, 255, (3, channels, SIDE * stride, SIDE * stride), np.uint8)
        w = extremes(rng, -128, 127, (outputs, channels // groups, taps, taps), np.int8)
        pad = taps // 2
        expected = convolved(x, w, stride, pad, groups)
        graph = f"""g (uint8{list(x.shape)} x) => (int32{list(expected.shape)} y) {{
            y = ConvInteger<pads={[pad] * 4}, strides={[stride] * 2}, group={groups}>(x, w)
        }}"""
        model = make_model(graph, {"w": w})
        np.save(tune.folder / "x.npy", x)
        options = ["--target", "x86-64-v2", "--threads", 2]
        tune("run", model, "--inputs", "x.npy", "--outputs", "y.npz", *options)
        np.testing.assert_array_equal(np.load(tune.folder / "y.npz")["y"], expected)
        return tune.json("inspect", model, *options)["tasks"][-1]["schedule"]

    return check


# With 114 channels a 4x4 patch just keeps its total, and with 1,826 a 3x3 one.
@pytest.mark.parametrize(("channels", "stride"), [(114, 1), (116, 1), (458, 1), (1826, 1), (114, 2)])
def test_winograd_does_not_overflow(check_convolution, channels, stride):
    assert check_convolution(channels, 64, 3, stride).startswith("winograd")


def test_a_sum_too_long_for_winograd_is_direct(check_convolution):
    assert check_convolution(1828, 16, 3).startswith("direct")


# Floats count exactly up to 514 products.
@pytest.mark.parametrize("taps", [3, 21, 25])
def test_a_depthwise_window_is_exact(check_convolution, taps):
    check_convolution(16, 16, taps, groups=16)
