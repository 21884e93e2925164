"""Weights that come narrow are stored narrow, and unpacked when a session starts."""

import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest

import tilewright
from link.test_libraries import CC, run

# `w` is packed for a convolution that takes Winograd's form, `m` for a product, and `t` is read as it lies.
LAYERS = """g (float[1,64,16,16] x, float[n,256] v, int64[k] i)
    => (float[1,64,16,16] y, float[n,300] z, float[k,96] e) {{
    {}
    y = Conv<pads=[1,1,1,1]>(x, w)
    z = MatMul(v, m)
    e = Gather(t, i)
}}"""
SHAPES = {"w": (64, 64, 3, 3), "m": (256, 300), "t": (1000, 96)}
RNG = np.random.default_rng(0)
INPUTS = {"x": RNG.standard_normal((1, 64, 16, 16), "f"), "v": RNG.standard_normal((5, 256), "f")}
INPUTS["i"] = np.arange(1000)


def floats(dtype):
    def store(name, shape):
        weight = (np.random.default_rng(1).standard_normal(shape) / 16).astype(dtype)
        return f"{name} = Cast<to=1>({name}0)", {f"{name}0": weight}, weight.astype("f")

    return store


def codes(dtype, zero_point):
    def store(name, shape):
        rng = np.random.default_rng(2)
        steps = rng.integers(-100, 100, shape)
        scales = rng.uniform(0.001, 0.002, shape[0]).astype("f")
        stored = {f"{name}0": (steps + zero_point).astype(dtype), f"{name}1": scales}
        stored[f"{name}2"] = np.full(shape[0], zero_point, dtype)
        return f"{name} = DequantizeLinear<axis=0>({', '.join(stored)})", stored, (steps.T.astype("f") * scales).T

    return store


FORMATS = {
    "float16": floats(np.float16),
    "bfloat16": floats(ml_dtypes.bfloat16),
    "float8": floats(ml_dtypes.float8_e4m3fn),
    "int8": codes(np.int8, 0),
    "uint8": codes(np.uint8, 111),
}


def twins(make_model, store):
    """A model with narrow weights, and one with the same values in float32."""
    nodes, stored, wide = zip(*(store(name, shape) for name, shape in SHAPES.items()), strict=True)
    weights = {name: array for part in stored for name, array in part.items()}
    narrow = make_model(LAYERS.format("\n".join(nodes)), weights, path="narrow.onnx", opset=21)
    return narrow, make_model(LAYERS.format(""), dict(zip(SHAPES, wide, strict=True)), path="wide.onnx", opset=21)


def assert_same(outputs, expected):
    for ours, theirs in zip(outputs, expected, strict=True):
        np.testing.assert_array_equal(ours, theirs)


def build_narrow(tune, model, library, *options):
    """Builds a library whose weights take little more room than the model."""
    tune("build", model, "-o", library, *options)
    sections = subprocess.check_output(["llvm-size", "-A", tune.folder / library], text=True)
    stored = int(re.search(r"(?:\.lrodata|\.tilewright\.weights) +(\d+)", sections)[1])
    assert 0.95 < stored / model.stat().st_size < 1.05


@pytest.mark.parametrize(("name", "target"), [*((name, "host") for name in FORMATS), ("float16", "x86-64-v2")])
def test_narrow_weights_give_the_bits_of_their_float32_twins(tune, make_model, tmp_path, run_onnxruntime, name, target):
    narrow, wide = twins(make_model, FORMATS[name])
    build_narrow(tune, narrow, "narrow.so", "--target", target)
    tune("build", wide, "--target", target, "-o", "wide.so")
    assert b"pack_kernel" not in (tmp_path / "wide.so").read_bytes()
    assert b"pack_kernel" in (tmp_path / "narrow.so").read_bytes()
    ours, twin = (tilewright.InferenceSession(tmp_path / f"{each}.so") for each in ("narrow", "wide"))
    for output, expected in zip(ours.run(None, INPUTS), run_onnxruntime(wide, INPUTS).values(), strict=True):
        np.testing.assert_allclose(output, expected, atol=1e-3)
    spiked = INPUTS["x"].copy()
    spiked[0, 3, 7, 7] = 1e12  # Its patches are redone with the cold weights.
    for inputs in (INPUTS, {**INPUTS, "x": spiked}):
        assert_same(ours.run(None, inputs), twin.run(None, inputs))


def test_sessions_that_start_together_share_the_weights(tune, make_model, tmp_path):
    narrow, wide = twins(make_model, FORMATS["float16"])
    tune("build", narrow, "--threads", 2, "-o", "narrow.so")
    expected = tilewright.InferenceSession(wide, threads=2).run(None, INPUTS)

    def start_and_run(threads):
        return tilewright.InferenceSession(tmp_path / "narrow.so", threads=threads).run(None, INPUTS)

    for _ in range(10):  # The library is unloaded after each round.
        with ThreadPoolExecutor(4) as pool:
            for outputs in pool.map(start_and_run, (1, 2, 3, 4)):
                assert_same(outputs, expected)


def test_a_worker_unpacks_and_builds_are_reproducible(tune, make_model, make_data_set, run_onnxruntime, tmp_path):
    narrow, wide = twins(make_model, FORMATS["int8"])
    make_data_set(narrow, INPUTS, run_onnxruntime(wide, INPUTS))
    for name in ("a.so", "b.so"):
        tune("build", narrow, "-o", name)
    assert (tmp_path / "a.so").read_bytes() == (tmp_path / "b.so").read_bytes()
    tune("verify", "a.so", "--test-data", ".", "--worker", f"'{tune.program}' worker")


def test_a_static_library_unpacks(tune, make_model, root, tmp_path, run_onnxruntime):
    graph = """g (float[1,3,90,90] image) => (float[1,10] probabilities) {
        flat = Flatten(image)
        wide = Cast<to=1>(w)
        probabilities = MatMul(flat, wide)
    }"""
    model = make_model(graph, {"w": (np.random.default_rng(5).standard_normal((24300, 10)) / 100).astype(np.float16)})
    build_narrow(tune, model, "convnet.a", "--name", "convnet")
    run(tmp_path, CC, root / "examples/classify.c", "-I.", "convnet.a", "-lm", "-pthread", "-o", "classify")
    printed = [float(line.split()[-1]) for line in run(tmp_path, "./classify").splitlines()]
    channel, y, x = np.ogrid[:3, :90, :90]
    image = ((x + y * channel) % 16 / 16).astype(np.float32)[None]
    np.testing.assert_allclose(printed, run_onnxruntime(model, {"image": image})["probabilities"][0], atol=1e-4)


def test_bytes_that_avx2_widens_are_stored_as_bytes(tune, make_model, tmp_path, run_onnxruntime):
    graph = """g (uint8[1,64,16,16] x, uint8[16,256] v) => (int32[1,64,16,16] y, int32[16,300] z) {
        y = ConvInteger<pads=[1,1,1,1]>(x, w)
        z = MatMulInteger(v, m)
    }"""
    rng = np.random.default_rng(3)
    model = make_model(graph, {name: rng.integers(0, 256, SHAPES[name], np.uint8) for name in "wm"})
    build_narrow(tune, model, "m.so", "--target", "x86-64-v3")
    inputs = {"x": rng.integers(0, 256, (1, 64, 16, 16), np.uint8), "v": rng.integers(0, 256, (16, 256), np.uint8)}
    outputs = tilewright.InferenceSession(tmp_path / "m.so").run(None, inputs)
    assert_same(outputs, run_onnxruntime(model, inputs).values())


DERIVED = {
    "normalised": (
        """g (float16[1,96,8,8] x) => (float16[1,128,8,8] y) {
            c = Conv<pads=[1,1,1,1]>(x, w)
            y = BatchNormalization(c, scale, shift, mean, variance)
        }""",
        {"w": (128, 96, 3, 3), "scale": (128,), "shift": (128,), "mean": (128,), "variance": (128,)},
        (1, 96, 8, 8),
    ),
    "tied": (
        """g (float16[4,128] x) => (float16[4,128] y) {
            flipped = Transpose(w)
            scores = MatMul(x, flipped)
            y = MatMul(scores, w)
        }""",
        {"w": (700, 128)},
        (4, 128),
    ),
    "sliced": (
        "g (float16[3,2,128] x) => (float16[3,1,2,128] y) { y = LSTM<hidden_size=128>(x, w, r) }",
        {"w": (1, 512, 128), "r": (1, 512, 128)},
        (3, 2, 128),
    ),
}


@pytest.mark.parametrize("name", DERIVED)
def test_weights_stay_narrow_through_folding(tune, make_model, tmp_path, run_onnxruntime, name):
    graph, shapes, input_shape = DERIVED[name]
    rng = np.random.default_rng(4)
    weights = {
        weight: (rng.uniform(0.5, 2, shape) if len(shape) == 1 else rng.standard_normal(shape) / 16).astype(np.float16)
        for weight, shape in shapes.items()
    }
    model = make_model(graph, weights)
    build_narrow(tune, model, "m.so")
    x = rng.standard_normal(input_shape).astype(np.float16)
    wide = make_model(graph.replace("float16", "float"), {k: w.astype("f") for k, w in weights.items()}, path="w.onnx")
    (y,) = tilewright.InferenceSession(tmp_path / "m.so").run(None, {"x": x})
    np.testing.assert_allclose(y, run_onnxruntime(wide, {"x": x.astype("f")})["y"], rtol=1e-3, atol=1e-4)


SHORT_OF_MEMORY = """
import resource, sys, numpy, tilewright
with open("/proc/self/statm") as statm:
    used = int(statm.read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + (24 << 20), resource.RLIM_INFINITY))
try:
    tilewright.InferenceSession("m.so", threads=1)
except MemoryError as error:
    print(error)
resource.setrlimit(resource.RLIMIT_AS, (resource.RLIM_INFINITY, resource.RLIM_INFINITY))
print(tilewright.InferenceSession("m.so").run(None, {"i": numpy.array([8191])})[0].sum())
"""


def test_too_little_memory_to_unpack_is_an_error_that_passes(tune, make_model, root, tmp_path):
    graph = "g (int64[1] i) => (float[1,1024] e) { t = DequantizeLinear(q, scale) \n e = Gather(t, i) }"
    model = make_model(graph, {"q": np.full((8192, 1024), 3, np.int8), "scale": np.array(0.5, "f")})
    tune("build", model, "-o", "m.so")
    script = f"import sys; sys.path.insert(0, {str(root / 'python')!r})\n{SHORT_OF_MEMORY}"
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True).splitlines()
    assert printed == [f"cannot allocate the {32 << 20} bytes that the unpacked weights need", "1536.0"]
