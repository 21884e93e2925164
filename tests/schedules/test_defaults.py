"""Default schedules whose mistakes would cost a fifth of the speed, or more."""

import re

import pytest

NORMALISED = """g (float[1,8,96,96] x) => (float[1,8,96,96] y) {
    wide = Conv(x, w)
    normal = InstanceNormalization(wide, scale, shift)
    y = Conv(normal, v)
}"""


@pytest.mark.parametrize("channels", [16, 64, 320])
def test_items_of_an_instance_normalisation_have_enough_channels_for_a_vector(tune, make_model, channels):
    weights = {"w": (channels, 8, 1, 1), "scale": (channels,), "shift": (channels,), "v": (8, channels, 1, 1)}
    tasks = tune.json("inspect", make_model(NORMALISED, weights), "--target", "x86-64-v4", "--threads", 2)["tasks"]
    (schedule,) = (task["schedule"] for task in tasks if task["label"].startswith("InstanceNormalization"))
    assert channels / int(re.search(r"parts.rows=(\d+)", schedule)[1]) >= 8


def default_of_conv(tune, model):
    tasks = tune.json("inspect", model, "--target", "x86-64-v3", "--threads", 2)["tasks"]
    (schedule,) = (task["schedule"] for task in tasks if task["label"].startswith("Conv"))
    return {name: int(value) for name, value in re.findall(r"([\w.]+)=(\d+)", schedule)}


@pytest.mark.parametrize("parts", [2, 4])
def test_a_concatenation_is_read_in_place_by_a_full_tile(tune, make_model, parts):
    names = [f"x{i}" for i in range(parts)]
    graph = f"""g ({", ".join(f"float[1,96,24,24] {name}" for name in names)}) => (float[1,192,24,24] y) {{
        joined = Concat<axis=1>({", ".join(names)})
        y = Conv(joined, w)
    }}"""
    decisions = default_of_conv(tune, make_model(graph, {"w": (192, 96 * parts, 1, 1)}))
    assert decisions["tile.rows"] * decisions["tile.vectors"] >= 10
    assert decisions["copy.first"] == 0


@pytest.mark.parametrize("filters", [24, 40])
def test_a_gated_input_is_multiplied_once(tune, make_model, filters):
    graph = f"""g (float[1,144,28,28] x, float[1,144,1,1] gate) => (float[1,{filters},28,28] y) {{
        gated = Mul(x, gate)
        y = Conv(gated, w)
    }}"""
    decisions = default_of_conv(tune, make_model(graph, {"w": (filters, 144, 1, 1)}))
    assert decisions["copy.first"] + decisions["copy.second"] == 1


@pytest.mark.parametrize(("channels", "side"), [(256, 14), (320, 12), (512, 7)])
def test_small_parts_of_the_columns_do_not_each_transform_the_image(tune, make_model, channels, side):
    shape = f"float[1,{channels},{side},{side}]"
    graph = f"g ({shape} x) => ({shape} y) {{ y = Conv<pads=[1,1,1,1]>(x, w) }}"
    decisions = default_of_conv(tune, make_model(graph, {"w": (channels, channels, 3, 3)}))
    assert decisions["unfused"] == 1 or decisions["parts.columns"] <= 2


def test_a_transposed_operand_is_not_copied_again_for_every_few_rows(tune, make_model):
    graph = """g (float[m,k] a, float[n,k] b) => (float[m,n] y) {
        turned = Transpose(b)
        y = MatMul(a, turned)
    }"""
    (task,) = tune.json("inspect", make_model(graph), "--target", "x86-64-v3", "--threads", 2)["tasks"]
    assert "parts.rows=1 " in task["schedule"]


def test_the_steps_of_a_small_recurrence_stay_on_one_thread(tune, make_model):
    graph = "g (float[length,batch,256] x) => (float[length,1,batch,64] y) { y = LSTM<hidden_size=64>(x, w, r) }"
    model = make_model(graph, {"w": (1, 256, 256), "r": (1, 256, 64)})
    tasks = tune.json("inspect", model, "--target", "x86-64-v3", "--threads", 2)["tasks"]
    (step,) = (task["schedule"] for task in tasks if task["label"] == "LSTM 1x256")
    assert "parts.columns=1 " in step
