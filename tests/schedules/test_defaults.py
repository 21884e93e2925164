"""Default schedules that were once many times slower than they need be."""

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
