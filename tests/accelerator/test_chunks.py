"""Layers over a varying number of rows run in chunks, and give ONNX Runtime's results at every size."""

import numpy as np
import pytest

EAGER = ("--host-speed", "0.0001")  # These models are too small to be worth a launch otherwise.


def integers(*values):
    return np.array(values, np.int64)


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def on_cpu(report):
    return {node["name"]: node["reason"] for node in report["nodes"] if node["device"] == "cpu"}


@pytest.fixture
def check(tune, run_onnxruntime, tmp_path):
    """Runs model.so, and compares every output with ONNX Runtime's."""

    def run(model, inputs, rel_l2):
        np.savez(tmp_path / "in.npz", **inputs)
        tune("run", "model.so", "--inputs", "in.npz", "--outputs", "out.npz")
        actual = np.load(tmp_path / "out.npz")
        for name, expected in run_onnxruntime(model, inputs).items():
            assert actual[name].shape == expected.shape, name
            assert np.linalg.norm(actual[name] - expected) <= rel_l2 * np.linalg.norm(expected), (name, expected.shape)

    return run


@pytest.fixture
def build(tune, tmp_path):
    """Builds model.so, calibrated on the samples, and returns what `inspect` says."""

    def run(model, target, samples, *options):
        (tmp_path / "samples").mkdir(exist_ok=True)
        for index, inputs in enumerate(samples):
            np.savez(tmp_path / f"samples/{index}.npz", **inputs)
        options = (model, "--target", target, *EAGER, *options)
        tune("build", *options, "--calibrate", "samples", "-o", "model.so")
        return tune.json("inspect", *options)

    return run


TARGETS = pytest.mark.parametrize(("target", "rel_l2"), [("gemmini4-fp32", 1e-5), ("edge16", 0.06)])


@TARGETS
def test_a_batch_of_tokens_is_one_run_of_rows(make_model, build, check, target, rel_l2):
    graph = """g (float[batch,tokens,24] x) => (float[] y, float[] heads) {
        e = MatMul(x, first)
        p = MatMul(e, up)
        q = Add(p, bias)
        r = Relu(q)
        d = MatMul(r, down)
        y = Add(d, e)
        shape = Shape<end=2>(y)
        split = Concat<axis=0>(shape, parts)
        s = Reshape(y, split)
        heads = Transpose<perm=[0,2,1,3]>(s)
    }"""
    weights = {"first": (24, 24), "up": (24, 40), "bias": (40,), "down": (40, 24), "parts": integers(3, 8)}
    model = make_model(graph, weights)
    report = build(model, target, [{"x": normal(4, 50, 24)}], "--opt-shapes", "x:2x4x24")
    assert (on_cpu(report), report["offloaded_mac_share"]) == ({}, 1)
    assert report["chunked_regions"] == [{"region": 1, "chunk_rows": 8, "typical_rows": 8, "typical_chunks": 1}]
    for batch, tokens in ((1, 1), (2, 4), (3, 3), (1, 7), (5, 21), (0, 5), (2, 0)):
        check(model, {"x": normal(batch, tokens, 24, seed=1)}, rel_l2)


@pytest.fixture
def detector(make_model):
    """Two heads, over the boxes that pass each of two thresholds, and a layer of fixed size before and after them."""

    def select(name):
        return f"""{name}_mask = Greater(scores, {name}_limit)
                   {name} = Compress<axis=0>(features, {name}_mask)"""

    graph = f"""g (float[40,3,6,6] x, float[40] scores) => (float[] classes, float[] masks, float[] y) {{
        features = Conv<pads=[1,1,1,1]>(x, first)
        {select("many")}
        flat = Flatten(many)
        hidden = Gemm<transB=1>(flat, wide, bias)
        active = Relu(hidden)
        classes = Gemm(active, narrow)
        {select("few")}
        c = Conv<pads=[1,1,1,1]>(few, w)
        r = Relu(c)
        pooled = MaxPool<kernel_shape=[2,2], strides=[2,2]>(r)
        masks = ConvTranspose<strides=[2,2]>(pooled, t)
        y = Conv(features, w)
    }}"""
    weights = {"first": (8, 3, 3, 3), "wide": (20, 288), "bias": (20,), "narrow": (20, 5), "w": (8, 8, 3, 3)}
    return make_model(graph, weights | {"t": (8, 4, 2, 2), "many_limit": np.float32(0), "few_limit": np.float32(3)})


def boxes(count, seed=0):
    """`count` boxes pass the first threshold, and three fewer the second."""
    return {"x": normal(40, 3, 6, 6, seed=seed), "scores": np.arange(count - 39, count + 1, dtype=np.float32)}


@TARGETS
def test_each_count_from_the_data_has_its_own_chunks(tune, detector, build, check, tmp_path, target, rel_l2):
    np.savez(tmp_path / "typical.npz", **boxes(7))
    report = build(detector, target, [boxes(0), boxes(40), boxes(2)], "--inputs", "typical.npz")
    assert (report["offloaded_mac_share"], report["region_count"]) == (1, 3)
    assert [region["typical_rows"] for region in report["chunked_regions"]] == [7, 4]
    assert all(region["chunk_rows"] > 1 for region in report["chunked_regions"])
    for count in (0, 1, 4, 8, 11, 37):
        check(detector, boxes(count, seed=1), rel_l2)


def test_a_tensor_that_is_empty_in_every_sample_gets_no_made_up_scale(tune, detector, tmp_path):
    np.savez(tmp_path / "sample.npz", **boxes(2))
    message = tune.refuses("build", detector, "--target", "edge16", *EAGER, "--calibrate", "sample.npz", "-o", "m.so")
    assert "'few' is empty in every sample" in message


def test_empty_samples_do_not_change_the_scales(tune, make_model, tmp_path):
    model = make_model("g (float[n,24] x) => (float[] y) { y = MatMul(x, w) }", {"w": (24, 8)})
    (tmp_path / "samples").mkdir()
    np.savez(tmp_path / "samples/held-back.npz", x=normal(5, 24))
    for rows in (9, 0):
        np.savez(tmp_path / f"samples/{rows}.npz", x=normal(rows, 24) + 1)
        tune("inspect", model, "--target", "edge16", *EAGER, "--calibrate", "samples", "--scales", f"{rows}.json")
    assert (tmp_path / "0.json").read_text() == (tmp_path / "9.json").read_text()


# Each has independent rows that are not simply a first axis, or also reads a tensor of fixed size.
@pytest.mark.parametrize(
    ("inputs", "body", "weights"),
    [
        ({"x": (2, 6, "n", "m")}, "c = Conv(x, w)\ny = Relu(c)", {"w": (5, 6, 1, 1)}),
        ({"x": (1, 6, "n", 9)}, "y = Conv<pads=[0,1,0,1]>(x, w)", {"w": (5, 6, 1, 3)}),
        ({"x": ("n", 6), "k": (6, 4)}, "p = MatMul(k, w)\ny = MatMul(x, p)", {"w": (4, 7)}),
        (
            {"x": ("n", 6), "k": (1, 6)},
            "q = MatMul(x, w)\np = MatMul(k, w)\ns = Add(p, q)\ny = MatMul(s, w)",
            {"w": (6, 6)},
        ),
        ({"x": ("n", 2, 5, 6), "k": ("n", 2, 6, 3)}, "y = MatMul(x, k)", {}),
        (
            {"x": ("n", 4, 3, 3)},
            """c = Conv(x, w)
               batch = Shape<end=1>(c)
               sizes = Concat<axis=0>(batch, rest)
               r = Resize<mode="linear">(c, , , sizes)
               y = GlobalAveragePool(r)""",
            {"w": (4, 4, 1, 1), "rest": integers(4, 5, 7)},
        ),
    ],
)
@pytest.mark.parametrize("typical", [1, 4])
def test_rows_may_lie_along_any_axes(make_model, build, check, inputs, body, weights, typical):
    def at(n, m=2):
        shapes = {name: [{"n": n, "m": m}.get(extent, extent) for extent in shape] for name, shape in inputs.items()}
        return {name: normal(*shape, seed=len(name) + n) for name, shape in shapes.items()}

    ports = ", ".join(f"float[{','.join(map(str, shape))}] {name}" for name, shape in inputs.items())
    model = make_model(f"g ({ports}) => (float[] y) {{ {body} }}", weights)
    shapes = ",".join(f"{name}:{'x'.join(map(str, array.shape))}" for name, array in at(typical, 1).items())
    report = build(model, "gemmini4-fp32", [at(1)], "--opt-shapes", shapes)
    assert on_cpu(report) == {} and report["chunked_regions"]
    for n in (1, 7):
        check(model, at(n), 1e-5)


@pytest.mark.parametrize(
    ("middle", "weights"),
    [
        ("m = Conv<pads=[1,1]>(c, k)", {"k": (6, 6, 3)}),
        ("m = Conv<strides=[2]>(c, k)", {"k": (6, 6, 1)}),
        ("m = Concat<axis=2>(c, c)", {}),
        ("m = GlobalAveragePool(c)", {}),
        ("m = Pad(c, pads)", {"pads": integers(0, 0, 1, 0, 0, -1)}),
        (
            "m = Slice(c, last, first, axis, last)",
            {"last": integers(-1), "first": integers(-(2**62)), "axis": integers(2)},
        ),
        ("m = MatMul(c, square)", {}),
    ],
)
def test_a_node_that_mixes_rows_stays_on_the_cpu(make_model, build, check, middle, weights):
    graph = f"g (float[1,6,n] x, float[n,n] square) => (float[] y) {{ c = Conv(x, w)\n{middle}\ny = Conv(m, w) }}"
    model = make_model(graph, {"w": (6, 6, 1), **weights})
    inputs = {"x": normal(1, 6, 11), "square": normal(11, 11)}
    report = build(model, "gemmini4-fp32", [inputs], "--opt-dim", "n=4")
    assert list(on_cpu(report)) == ["make_m"]
    assert "'c' is float32[1,6,n], and the node mixes or moves elements along" in on_cpu(report)["make_m"]
    check(model, inputs, 1e-5)


def test_reports_count_all_chunks_at_the_typical_size(tune, make_model):
    model = make_model("g (float[n,256] x) => (float[] y) { y = MatMul(x, w) }", {"w": (256, 256)})
    options = (model, "--target", "gemmini4-fp32", "--opt-dim", "n=300")
    report = tune.json("inspect", *options)
    (region,), (layer,) = report["chunked_regions"], report["layers"]
    rows, chunks = region["chunk_rows"], region["typical_chunks"]
    assert rows * (chunks - 1) < 300 < rows * chunks
    assert (layer["launches"], layer["macs"]) == (chunks, 300 * 256 * 256)
    one_chunk = tune.json("inspect", model, "--target", "gemmini4-fp32", "--dim", f"n={rows}")
    assert report["cycles"]["tuned"] == layer["cycles"]["tuned"] == chunks * one_chunk["cycles"]["tuned"]
    assert f"counted at 300 rows ({chunks} chunks of {rows})" in tune("bench", *options, "--runs", 1).stdout
    assert f"computes one chunk of {rows} rows" in tune("export", *options, "-o", "programs").stderr
