"""Where one rounding decides a result: halves between operators, the length of a range, and a tie."""

import math
from fractions import Fraction

import numpy as np
import pytest
from oracle_models import integers

# Their squares overflow float16.
LARGE = np.float16([[300, -700, 1.001], [260, 2, 999]])

BETWEEN = {
    "nothing": "t = Identity(p)",
    "views": "a = Transpose(p) b = Reshape(a, flat) c = Slice(b, zero, six) d = Reshape(c, turned) t = Transpose(d)",
    "a_choice": "c = Less(x, p) t = Where(c, p, x)",
    "a_join": "a = Concat<axis=0>(p, x) t = Gather(a, rows)",
    "a_reduction": "m = ReduceMean<axes=[1]>(p) t = Sub(p, m)",
}
LISTS = {"flat": integers(6), "zero": integers(0), "six": integers(6), "turned": integers(3, 2), "rows": integers(1, 0)}


@pytest.mark.parametrize("name", BETWEEN)
def test_float32_is_kept_between_operators_on_halves(name, make_model, make_data_set, run_onnxruntime, tune):
    graph = f"g (TYPE[2,3] x) => (y) {{ p = Mul(x, x) {BETWEEN[name]} y = Div(t, x) }}"
    wide = make_model(graph.replace("TYPE", "float"), LISTS, path="wide.onnx")
    y = run_onnxruntime(wide, {"x": LARGE.astype(np.float32)})["y"]
    assert np.isfinite(y).all()
    model = make_model(graph.replace("TYPE", "float16"), LISTS)
    with np.errstate(over="ignore"):
        make_data_set(model, {"x": LARGE}, {"y": y.astype(np.float16)})
    tune("verify", model, "--test-data", model.parent)


def test_outputs_casts_and_is_inf_still_round_halves(make_model, tune, tmp_path):
    graph = """g (float16[2,3] x) => (p, wide, overflows, again, unit) {
        p = Mul(x, x) wide = Cast<to=1>(p) overflows = IsInf(p) narrow = Cast<to=10>(wide) again = Cast<to=1>(narrow)
        unit = RMSNormalization(p, ones) }"""
    np.save(tmp_path / "x.npy", LARGE)
    model = make_model(graph, {"ones": np.ones(3, np.float16)}, opset=23)
    tune("run", model, "--inputs", "x.npy", "--outputs", "out.npz")
    out = np.load(tmp_path / "out.npz")
    wide = LARGE.astype(np.float32) ** 2
    with np.errstate(over="ignore"):
        narrow = wide.astype(np.float16)
    for name, expected in {"p": narrow, "wide": wide, "overflows": np.isinf(narrow), "again": narrow}.items():
        np.testing.assert_array_equal(out[name], expected)
    np.testing.assert_allclose(out["unit"], wide / np.sqrt((wide**2).mean(1, keepdims=True)), rtol=1e-3, atol=1e-7)


def test_the_length_of_a_range_is_that_of_exact_arithmetic(make_model, make_data_set, tune):
    graph = "g (float a, float b, float d) => (y, z) { y = Range(a, b, d) z = Range(start, limit, delta) }"
    known = np.float32([-1, 0.7, 0.1])
    model = make_model(graph, dict(zip(["start", "limit", "delta"], known, strict=True)))

    def exact(start, limit, delta):
        count = math.ceil((Fraction(float(limit)) - Fraction(float(start))) / Fraction(float(delta)))
        return start + np.arange(count, dtype=np.float32) * delta

    for index, run in enumerate(np.float32([known, [1, -0.7, -0.1], [0.1, 1, 0.3], [0, 1, 0.1], [-3, 0.3, 0.3]])):
        inputs = {name: np.array(value) for name, value in zip("abd", run, strict=True)}
        make_data_set(model, inputs, {"y": exact(*run), "z": exact(*known)}, index=index)
    tune("verify", model, "--test-data", model.parent)


@pytest.mark.parametrize("coordinates", ["half_pixel", "asymmetric"])
@pytest.mark.parametrize("side", ["floor", "ceil"])
def test_a_tie_of_the_nearest_neighbours_goes_to_its_side(coordinates, side, make_model, make_data_set, tune):
    attributes = f'coordinate_transformation_mode="{coordinates}", nearest_mode="round_prefer_{side}"'
    model = make_model(f"g (float[n] x, int64[1] size) => (y) {{ y = Resize<{attributes}>(x, , , size) }}")
    half = Fraction(1, 2)
    shift = half if coordinates == "half_pixel" else 0
    for index, (old, new) in enumerate([(20, 6), (14, 18), (7, 18), (14, 9), (10, 3), (11, 26), (13, 14), (7, 2)]):
        places = [(k + shift) * Fraction(old, new) - shift for k in range(new)]
        nearest = [math.ceil(at - half) if side == "floor" else math.floor(at + half) for at in places]
        inputs = {"x": np.arange(old, dtype=np.float32), "size": integers(new)}
        make_data_set(model, inputs, {"y": np.float32(nearest).clip(0, old - 1)}, index=index)
    tune("verify", model, "--test-data", model.parent)
