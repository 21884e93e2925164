"""How the trade is shown: in the report, in a profile, and as an outlook after a run without a budget."""

import re

import numpy as np
import pytest

PRODUCTS = """g (float[64,256] x) => (float[64,256] y) {
    hidden = MatMul(x, w)
    relu = Relu(hidden)
    y = MatMul(relu, v)
}"""
DEPTHWISE = "g (float[1,32,34,34] x) => (float[1,32,32,32] y) { y = Conv<group=32>(x, w) }"
SHORT_SUMS = "g (float[4096,8] x) => (float[4096,64] y) { y = MatMul(x, w) }"
MODELS = {
    "products": (PRODUCTS, {"w": (256, 256), "v": (256, 256)}),
    "depthwise": (DEPTHWISE, {"w": (32, 1, 3, 3)}),
    "short sums": (SHORT_SUMS, {"w": (8, 64)}),
}
BYTES = "g (uint8[64,256] a) => (int32[64,256] y) { y = MatMulInteger(a, b) }"
BYTE_WEIGHTS = {"b": np.random.default_rng(1).integers(-128, 128, (256, 256), np.int8)}


@pytest.fixture
def model(make_model, request):
    return make_model(*MODELS[getattr(request, "param", "products")])


@pytest.fixture
def section(tune):
    """The HTML of one section of the report, or None."""

    def find(name):
        found = re.search(rf'<section id="{name}">.*?</section>', (tune.folder / "report.html").read_text(), re.DOTALL)
        return found and found[0]

    return find


def rows_of(html):
    rows = re.findall(r"<tr>(<td.*?)</tr>", html, re.DOTALL)
    return [[cell.strip() for cell in re.findall(r"<td[^>]*>(.*?)</td>", row, re.DOTALL)] for row in rows]


def test_the_report_plots_each_budget_and_shares_the_error_among_the_layers(tune, model, add_trade, section):
    curve = [{"rel_l2": error, "nanoseconds": time} for error, time in ((0, 1000), (1e-4, 700), (1e-2, 300))]
    add_trade(error=2e-4, curve=curve, first_layer={"rel_l2": 2e-4, "nanoseconds": 250, "node": "<i>"})
    add_trade(max_error=0.05, metric="top1", nanoseconds=250, first_layer={"arithmetic": "float32"})
    add_trade(max_error=0.5, weights="0" * 16)
    tune("report", model, "--max-error", "1e-2")

    trade = section("trade")
    assert [(row[0], row[1], row[-1][:4]) for row in rows_of(trade)] == [
        ("0.01 (rel-l2)", "2.0e-04", "2.00"),
        ("0.05 (top1)", "0", "4.00"),
    ]
    for legend in ("both measured", "time summed from the layers", "error summed from the layers"):
        assert legend in trade
    (exact_x, exact_y), (top1_x, top1_y) = (map(float, dot) for dot in re.findall(r'cx="(.*?)" cy="-(.*?)"', trade))
    assert top1_x < exact_x and top1_y < exact_y and not re.search(r"null|nan|inf", trade)
    assert [(row[1], row[2], row[5][:4], row[-1]) for row in rows_of(section("layers"))] == [
        ("&lt;i&gt;", "int16", "4.00", "80.0%"),
        ("", "int16", "2.00", "20.0%"),
    ]

    tune("report", model, "--max-error", 0.05, "--metric", "top1")
    assert [(row[2], row[-1]) for row in rows_of(section("layers"))] == [("float32", "0.0%"), ("int16", "100.0%")]


def test_a_trade_without_an_error_has_tables_and_no_plot(tune, model, add_trade, section):
    add_trade("float32")
    tune("report", model)
    assert "<svg" not in section("trade") and len(rows_of(section("layers"))) == 2


def test_the_roofline_has_a_roof_for_each_type_of_factors(tune, model, add_trade, section):
    add_trade(first_layer={"arithmetic": "float32"})
    tune(model, "--trials", 2, "--max-error", "1e-2")
    tune("report", model, "--max-error", "1e-2")
    assert re.findall(r"peak in (\w+)", section("roofline")) == ["float32", "int16"]
    assert re.findall(r"tuned, in (\w+)", section("roofline")) == ["float32", "int16"]


def rated_kernels(tune, library):
    """Each kernel's arithmetic, and the peaks. A share is at least the one of its own arithmetic's peak."""
    report = tune.json("bench", library, "--runs", 5, "--profile", "--threads", 1)
    peaks = report["peaks"]["gflops_by_factors"]
    for kernel in report["kernels"]:
        own = kernel["gflops"] / peaks[kernel["arithmetic"]]
        assert kernel["share_of_peak"] == pytest.approx(own) or (kernel["bound"], kernel["share_of_peak"] > own) == (
            "memory",
            True,
        )
    return sorted(kernel["arithmetic"] for kernel in report["kernels"]), peaks


@pytest.mark.parametrize("arithmetic", ["int16", "float32"])
def test_a_profile_rates_each_kernel_against_its_own_peak(tune, model, add_trade, arithmetic):
    add_trade(arithmetic, first_layer={"arithmetic": "float32"})
    tune("build", model, "--max-error", "1e-2", "-o", "model.so")
    arithmetics, peaks = rated_kernels(tune, "model.so")
    assert arithmetics == ["float32", arithmetic] and peaks.keys() == {"float32", arithmetic}
    assert f"GFLOP/s in {arithmetic}" in tune("bench", "model.so", "--runs", 1, "--profile").stdout


@pytest.mark.parametrize("model", ["depthwise", "short sums"], indirect=True)
def test_a_layer_without_narrow_products_is_rated_against_float32(tune, model, add_trade):
    add_trade("bfloat16")
    tune("build", model, "--max-error", "1e-2", "-o", "model.so")
    report = tune.json("bench", "model.so", "--runs", 1, "--profile", "--threads", 1)
    assert {kernel["arithmetic"] for kernel in report["kernels"]} == {"fast-functions"}
    assert report["peaks"]["gflops_by_factors"].keys() == {"float32"}


@pytest.mark.parametrize("target", ["host", "x86-64"])
def test_a_quantised_model_s_bytes_are_rated_as_int8(tune, make_model, target):
    tune("build", make_model(BYTES, BYTE_WEIGHTS), "--target", target, "-o", "model.so")
    arithmetics, peaks = rated_kernels(tune, "model.so")
    assert arithmetics == ["int8"] and peaks.keys() == {"float32", "int8"}


def test_a_run_without_a_budget_ends_with_what_one_would_gain(tune, model, add_trade):
    plain = ("--trials", 0, "--threads", 1, "--target", "x86-64")
    last = tune(model, *plain).stdout.splitlines()[-1]
    assert re.fullmatch(
        r"An error budget would probably gain about 1\.\dx in 16 bits on this CPU: add --max-error.*", last
    )
    outlook = tune.json(model, *plain)["budget_outlook"]
    assert 1.1 < outlook["in_16_bits"] < 2 and outlook["in_8_bits"] == 1
    add_trade()
    assert "probably" not in tune(model, "--trials", 0, "--max-error", "1e-2").stdout


@pytest.mark.parametrize(
    ("graph", "weights"),
    [
        (BYTES, BYTE_WEIGHTS),
        ("g (float[64,256] x) => (float[64,256] y) { y = Tanh(x) }", {}),
        ("g (float[1,32,28,28] x) => (float[1,32,26,26] y) { y = Conv<group=32>(x, w) }", {"w": (32, 1, 3, 3)}),
    ],
    ids=["quantised", "no-products", "depthwise"],
)
def test_no_gain_is_promised_without_matrix_products_of_floats(tune, make_model, graph, weights):
    model = make_model(graph, weights)
    assert "budget" not in tune(model, "--trials", 0).stdout
    assert tune.json(model, "--trials", 0)["budget_outlook"] == {"in_16_bits": 1, "in_8_bits": 1}
