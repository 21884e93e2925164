"""Results that stay in the scratchpad between two layers."""

import numpy as np

# `a` is also the model's output and `c` has two readers, so only `b` and `d` may stay.
GRAPH = """g (float[1,32,12,12] x) => (float[1,32,12,12] a, float[1,32,12,12] y) {
    a = Conv(x, w1)
    b = Conv(a, w2)
    c = Conv<pads=[1,1,1,1]>(b, w3)
    d = Conv(c, w4)
    e = Conv(d, w5)
    y = Add(c, e)
}"""
WEIGHTS = dict.fromkeys(("w1", "w2", "w4", "w5"), (32, 32, 1, 1)) | {"w3": (32, 32, 3, 3)}


def test_a_result_with_one_reader_stays_on_chip_and_changes_no_output(tune, make_model, make_data_set):
    model = make_model(GRAPH, WEIGHTS)
    make_data_set(model, {"x": np.random.default_rng(0).standard_normal((1, 32, 12, 12), np.float32)})
    reports, outputs = [], []
    # For convolutions, these differ only in the store to the scratchpad.
    for target in ("gemmini16", "gemmini16-transformer"):
        options = ("--target", target, "--calibrate", "test_data_set_0")
        reports.append(tune.json("bench", model, "--target", target))
        tune("build", model, *options, "-o", f"{target}.so")
        tune("run", f"{target}.so", "--inputs", "test_data_set_0", "--outputs", "out.npz")
        outputs.append(dict(np.load(tune.folder / "out.npz")))
        (program,) = tune.json("export", model, *options, "-o", target)["files"]
        assert tune.json("emulate", program)["cycles"] == reports[-1]["cycles"]["tuned"]

    plain, resident = reports
    assert not any(layer["resident"] for layer in plain["layers"])
    assert [layer["resident"] for layer in resident["layers"]] == [False, True, False, True, False, False]
    assert plain["cycles"]["tuned"] - resident["cycles"]["tuned"] == resident["cycles_saved_by_residents"] > 0
    np.testing.assert_equal(outputs[1], outputs[0])
