"""What runs on an accelerator, and whether it gives ONNX Runtime's results there."""

import json

import numpy as np
import pytest

EAGER = ("--host-speed", "0.0001")  # These models are too small to be worth a launch otherwise.


def integers(*values):
    return np.array(values, np.int64)


def floats(*values):
    return np.array(values, np.float32)


# Each makes `y` from `c`, which is a convolution's result of [2,8,9,10]. All their nodes must be offloaded.
SUPPORTED = {
    "windows": (
        """a = Conv<strides=[2,3], dilations=[2,1], pads=[1,0,3,2]>(c, w1, b)
           d = Conv<auto_pad="SAME_LOWER", strides=[2,1]>(a, w2)
           y = Conv<auto_pad="SAME_UPPER">(d, w3)""",
        {"w1": (19, 8, 3, 2), "b": (19,), "w2": (70, 19, 2, 2), "w3": (3, 70, 2, 4)},
    ),
    "groups": (
        """a = Conv<group=8, pads=[1,1,1,1]>(c, w1)
           d = Conv<group=8>(a, w2, b)
           e = Conv<group=2>(d, w3)
           y = Conv<group=9>(e, w4)""",
        {"w1": (8, 1, 3, 3), "w2": (40, 1, 1, 3), "b": (40,), "w3": (18, 20, 1, 1), "w4": (18, 2, 2, 2)},
    ),
    "transposed": (
        """a = ConvTranspose<strides=[2,3], pads=[1,0,0,1], output_padding=[1,0], group=2>(c, w1, b)
           y = ConvTranspose<strides=[2,2], dilations=[2,3]>(a, w2)""",
        {"w1": (8, 3, 4, 2), "b": (6,), "w2": (6, 5, 2, 3)},
    ),
    "one_axis": (
        """r = Reshape(c, shape)
           a = Conv<strides=[2], pads=[2,1]>(r, w1)
           t = ConvTranspose<strides=[2]>(a, w2)
           y = AveragePool<kernel_shape=[3]>(t)""",
        {"shape": integers(2, 8, 90), "w1": (6, 8, 5), "w2": (6, 4, 3)},
    ),
    "residual": (
        """a = Conv<pads=[1,1,1,1]>(c, w)
           n = BatchNormalization(a, gain, shift, mean, variance)
           s = Add(n, c)
           r = Relu(s)
           g = GlobalAveragePool(r)
           d = Sub(r, g)
           m = BatchNormalization(d, gain, shift, mean, variance)
           y = Conv(m, w)""",
        {"w": (8, 8, 3, 3), "gain": (8,), "shift": (8,), "mean": (8,), "variance": np.full(8, 2, np.float32)},
    ),
    "pools": (
        """a = MaxPool<kernel_shape=[5,5], pads=[2,2,2,2]>(c)
           d = Conv(a, w)
           r = Relu(d)
           p = MaxPool<kernel_shape=[3,3], pads=[1,1,1,1], strides=[2,2]>(r)
           e = Conv(p, w)
           q = MaxPool<kernel_shape=[2,2], strides=[2,2], ceil_mode=1>(e)
           y = AveragePool<kernel_shape=[2,3], pads=[1,1,0,1], count_include_pad=1>(q)""",
        {"w": (8, 8, 1, 1)},
    ),
    "pads": (
        """p = Pad(c, pads)
           a = Conv(p, w)
           q = Pad(a, pads)
           y = MaxPool<kernel_shape=[2,2]>(q)""",
        {"pads": integers(0, 0, 1, 2, 0, 0, 0, 3), "w": (5, 8, 3, 3)},
    ),
    "resizes": (
        """a = Resize<mode="nearest", coordinate_transformation_mode="asymmetric", nearest_mode="floor">(c, , twice)
           d = Resize<mode="linear">(a, , , larger)
           y = Resize<mode="linear", coordinate_transformation_mode="align_corners">(d, , , smaller)""",
        {"twice": floats(1, 1, 2, 3), "larger": integers(2, 8, 35, 70), "smaller": integers(2, 8, 20, 70)},
    ),
    "views": (
        """a, b = Split<axis=1>(c, parts)
           s = Slice(b, starts, ends, axes, steps)
           d = Conv<strides=[2,1]>(a, w)
           j = Concat<axis=1>(s, d, s)
           k = Concat<axis=2>(j, j)
           t = Transpose<perm=[0,2,3,1]>(k)
           r = Reshape(t, shape)
           p = MatMul(r, m)
           y = Add(p, bias)""",
        {"parts": integers(3, 5), "starts": integers(0), "ends": integers(9), "axes": integers(2), "steps": integers(2)}
        | {"w": (4, 3, 1, 1), "shape": integers(2, -1, 14), "m": (14, 6), "bias": (6,)},
    ),
    "classifier": (
        """f = Flatten(c)
           g = Gemm<transB=1, alpha=0.5, beta=2.0>(f, m, b)
           r = Relu(g)
           y = Gemm(r, n)""",
        {"m": (20, 720), "b": (20,), "n": (20, 7)},
    ),
    "activations": (
        """t = Transpose<perm=[0,2,3,1]>(c)
           a = MatMul(t, m)
           p = MatMul(a, t)
           u = Transpose<perm=[0,3,1,2]>(p)
           y = ReduceMean<axes=[-1,2], keepdims=0>(u)""",
        {"m": (8, 10)},
    ),
}

TABLES = (
    """s = Sigmoid(c)
       u = Mul(c, s)
       a = Conv(u, w)
       t = Tanh(a)
       k = Clip(a, low, high)
       j = Concat<axis=1>(t, k)
       y = LeakyRelu(j)""",
    {"w": (8, 8, 1, 1), "low": np.float32(0), "high": np.float32(1)},
)


@pytest.fixture
def after_convolution(make_model, make_data_set):
    def make(body, weights, opset=17):
        graph = f"g (float[2,3,9,10] x) => (float[] y) {{ c = Conv<pads=[1,1,1,1]>(x, first)\n{body} }}"
        model = make_model(graph, {"first": (8, 3, 3, 3), **weights}, opset=opset)
        make_data_set(model, {"x": np.random.default_rng(0).standard_normal((2, 3, 9, 10), np.float32)})
        return model

    return make


def on_cpu(report):
    return {node["name"]: node["reason"] for node in report["nodes"] if node["device"] == "cpu"}


@pytest.mark.parametrize("name", SUPPORTED)
@pytest.mark.parametrize("target", ["gemmini4-fp32", "gemmini16", "edge16"])
def test_supported_nodes_form_one_region_and_are_right(tune, after_convolution, name, target):
    model = after_convolution(*SUPPORTED[name])
    report = tune.json("inspect", model, "--target", target, *EAGER)
    assert (on_cpu(report), report["region_count"], report["offloaded_mac_share"]) == ({}, 1, 1)
    tune("build", model, "--target", target, *EAGER, "--calibrate", ".", "-o", "model.so")
    tune("verify", "model.so", "--test-data", ".", "--rel-l2", 1e-5 if "fp32" in target else 0.06)


def test_unary_functions_need_the_table_extension(tune, after_convolution):
    model = after_convolution(*TABLES)
    report = tune.json("inspect", model, "--target", "edge16", *EAGER)
    assert (on_cpu(report), report["layers"][0]["label"]) == ({}, "Conv+Sigmoid+Mul 2x8x9x10")
    report = tune.json("inspect", model, "--target", "gemmini16", *EAGER)
    assert on_cpu(report)["make_s"] == "Sigmoid needs the table extension, which gemmini16 lacks"
    assert report["region_count"] == 2
    for target in ("edge16", "gemmini16"):
        result = tune.json("verify", model, "--target", target, *EAGER, "--calibrate", ".", "--test-data", ".")
        assert len(result["layer_errors"]) >= 2
        assert all(0 < layer["rel_l2"] < 0.05 for layer in result["layer_errors"])


@pytest.mark.parametrize(
    ("middle", "weights", "reason"),
    [
        ("m = Softmax(c)", {}, "no instruction for Softmax"),
        ("m = MaxPool<kernel_shape=[2,3]>(c)", {}, "its window is 2x3"),
        ('m = Pad<mode="reflect">(c, pads)', {"pads": integers(0, 0, 1, 1, 0, 0, 1, 1)}, "its mode is 'reflect'"),
        ("m = AveragePool<kernel_shape=[3,3], pads=[1,1,1,1]>(c)", {}, "average fewer elements"),
        ('m = Resize<mode="cubic">(c, , twice)', {"twice": floats(1, 1, 2, 2)}, "cubic"),
        ("m = Mul(c, c)", {}, "neither a sum of two tensors nor linear"),
        ("m = Reshape(c, shape)", {"shape": integers(1, 8, 20, 9)}, "cannot transpose"),
    ],
)
def test_a_refused_node_has_a_reason_and_runs_on_the_cpu(tune, after_convolution, middle, weights, reason):
    model = after_convolution(f"{middle}\ny = Conv(m, w)", {"w": (4, 8, 1, 1), **weights})
    report = tune.json("inspect", model, "--target", "gemmini4-fp32", *EAGER)
    assert list(on_cpu(report)) == ["make_m"]
    assert reason in on_cpu(report)["make_m"]
    assert report["merging_operators"] == [{"op_type": middle[4:].split("<")[0].split("(")[0], "region_count": 1}]
    assert report["region_count"] == 2
    tune("verify", model, "--target", "gemmini4-fp32", *EAGER, "--test-data", ".")


def test_lists_decide_by_operator_and_by_name(tune, after_convolution):
    model = after_convolution(*SUPPORTED["pools"])

    def refused(*lists):
        return on_cpu(tune.json("inspect", model, "--target", "gemmini16", *EAGER, *lists))

    assert refused("--deny-op", "AveragePool") == {"make_y": "it is denied by --deny-op AveragePool"}
    assert refused("--deny-node", "make_[ay]").keys() == {"make_a", "make_y"}
    assert refused("--allow-op", "Conv,MaxPool, Relu") == {"make_y": "it is not on the allow list"}
    assert "make_c" not in refused("--allow-node", "make_c")
    tune("verify", model, "--target", "gemmini4-fp32", *EAGER, "--deny-node", "make_r", "--test-data", ".")
    for option, entry in (("--deny-op", "Maxpool"), ("--deny-node", "head/*"), ("--allow-op", "Gemm")):
        message = tune.refuses("inspect", model, "--target", "gemmini16", option, entry)
        assert option in message and f"'{entry}'" in message


def test_what_is_small_or_too_large_stays_on_the_cpu(tune, small_model, after_convolution, tmp_path):
    def inspect(model, *options):
        report = tune.json("inspect", model, "--target", *options)
        return report["region_count"], " ".join(on_cpu(report).values())

    assert inspect(small_model, "gemmini16", "--dim", "batch=4") == (1, "")
    count, reasons = inspect(small_model, "gemmini16", "--dim", "batch=4", "--host-speed", "100")
    assert count == 0 and "its region would take about" in reasons

    (tmp_path / "tiny.json").write_text(json.dumps({"scratchpad_kib": 1, "accumulator_kib": 2}))
    model = after_convolution("y = Conv<strides=[7,7]>(c, w)", {"w": (4, 8, 2, 2)})
    count, reasons = inspect(model, "tiny.json", *EAGER)
    assert count == 1 and "not even its smallest tile fits twice into 64 scratchpad rows" in reasons


def test_a_depthwise_layer_goes_where_it_is_sooner_done(tune, make_model):
    graph = """g (float[1,256,28,28] x) => (float[] y) {
        a = Conv(x, w1)
        d = Conv<group=256, pads=[1,1,1,1]>(a, w2)
        y = Conv(d, w1)
    }"""
    model = make_model(graph, {"w1": (256, 256, 1, 1), "w2": (256, 1, 3, 3)})
    # For each element the array takes 9 / 16 cycles, and the CPU 9 operations and 2 conversions.
    slow, fast = (tune.json("inspect", model, "--target", "gemmini16", "--host-speed", speed) for speed in (18, 21))
    assert (slow["region_count"], on_cpu(slow)) == (1, {})
    (reason,) = on_cpu(fast).values()
    assert fast["region_count"] == 2 and "it is depthwise, and would take at least 112896 cycles" in reason


def test_one_network_in_two_opsets_partitions_alike(tune, root):
    cases = [root / f"tests/frontend/cases/fpn_head_opset{opset}" for opset in (10, 13)]
    for target in ("edge16", "gemmini4-fp32"):
        old, new = (tune.json("inspect", case / "model.onnx", "--target", target) for case in cases)
        assert [node["device"] for node in old["nodes"]] == [node["device"] for node in new["nodes"]]
        assert (old["region_count"], old["offloaded_mac_share"]) == (new["region_count"], 1) == (1, 1)
    for case in cases:
        tune("verify", case / "model.onnx", "--target", "gemmini4-fp32", "--test-data", case)


@pytest.mark.parametrize("name", ["roi_heads", "local_functions", "intermediate_is_output", "awkward_names"])
def test_awkward_models_build_for_an_accelerator(tune, root, name):
    case = root / "tests/frontend/cases" / name
    tune("verify", case / "model.onnx", "--target", "gemmini4-fp32", *EAGER, "--test-data", case)


def test_regions_keep_their_place_around_control_flow(tune, after_convolution):
    body = """top = ReduceMax<keepdims=0>(c)
              positive = Greater(top, zero)
              m = If(positive) <then_branch = t () => (float[2,8,9,10] a) { a = Neg(c) },
                                else_branch = e () => (float[2,8,9,10] b) { b = Abs(c) }>
              r = Relu(c)
              d = Conv(m, w)
              s = Add(d, r)
              high = Greater(s, zero)
              places = NonZero(high)
              rows = Transpose(places)
              y = GatherND(s, rows)"""
    model = after_convolution(body, {"zero": np.float32(0), "w": (8, 8, 1, 1)})
    assert tune.json("inspect", model, "--target", "gemmini4-fp32", *EAGER)["region_count"] == 2
    tune("verify", model, "--target", "gemmini4-fp32", *EAGER, "--test-data", ".")


@pytest.fixture
def quantised_model(make_model, make_data_set):
    """A residual block in QDQ form, with zero points, uint8 activations and a scale for each channel."""

    def pair(name, key):
        scale = f"{key}_s, {key}_z"
        return f"{name}_q = QuantizeLinear({name}, {scale})\n{name}_d = DequantizeLinear({name}_q, {scale})"

    graph = f"""g (float[1,6,8,8] x) => (float[] s_d, uint8[] r_q) {{
        {pair("x", "x")}
        w = DequantizeLinear<axis=0>(w_q, w_s)
        c = Conv<pads=[1,1,1,1]>(x_d, w, b)
        r = Relu(c)
        {pair("r", "r")}
        p = MaxPool<kernel_shape=[3,3], pads=[1,1,1,1]>(r_d)
        {pair("p", "r")}
        s = Add(p_d, x_d)
        {pair("s", "s")}
    }}"""
    rng = np.random.default_rng(2)
    weights = {"w_q": rng.integers(-127, 128, (6, 6, 3, 3), np.int8), "w_s": floats(1, 2, 3, 1, 2, 3) / 1000, "b": (6,)}
    weights |= {"x_s": np.float32(0.03), "x_z": np.uint8(100), "r_s": np.float32(0.02), "r_z": np.uint8(0)}
    weights |= {"s_s": np.float32(0.05), "s_z": np.int8(-40)}
    model = make_model(graph, weights)
    make_data_set(model, {"x": rng.standard_normal((1, 6, 8, 8), np.float32)})
    return model


def test_a_qdq_model_keeps_its_scales(tune, quantised_model, run_onnxruntime, tmp_path):
    inputs = {"x": np.random.default_rng(3).standard_normal((1, 6, 8, 8), np.float32)}
    np.savez(tmp_path / "in.npz", **inputs)
    expected = run_onnxruntime(quantised_model, inputs)

    def steps_off(*options):
        tune("run", quantised_model, *EAGER, "--inputs", "in.npz", "--outputs", "out.npz", "--target", *options)
        actual = np.load(tmp_path / "out.npz")
        return np.abs(actual["r_q"].astype(int) - expected["r_q"]), np.abs(actual["s_d"] - expected["s_d"]) / 0.05

    product, total = steps_off("edge16")
    assert product.max() <= 1 and product.mean() < 0.02 and total.max() < 1.01
    product, total = steps_off("gemmini16", "--requantise")
    assert product.mean() < 0.5 and total.mean() < 0.7

    assert "make_c" not in on_cpu(tune.json("inspect", quantised_model, "--target", "edge16", *EAGER))
    text = tune("inspect", quantised_model, "--target", "gemmini16", *EAGER).stdout
    assert "a scale for each channel, and gemmini16 has one for each 64; fix: add --requantise" in text


def test_the_manual_lists_the_operators_of_the_rules(tune, root):
    manual = (root / "docs/accelerator.md").read_text()
    listed = {}
    for entry in tune.json("target", "--target", "edge16", "--operators")["operators"]:
        listed.setdefault(entry["how"], []).append(entry["op_type"])
    assert "\n".join(f"| {', '.join(op_types)} | {how} |" for how, op_types in listed.items()) in manual
    assert "Tanh" not in tune("target", "--target", "gemmini16", "--operators").stdout
