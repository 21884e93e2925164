"""The CPU beside an accelerator. tests/measure/remote/test_arm.py has one that is a board."""

import contextlib
import json
import sqlite3

import numpy as np
import pytest

import tilewright

TARGET = ("--target", "edge16", "--host-speed", 0.001)


@pytest.fixture
def model(make_model, make_data_set):
    graph = """g (float[1,8,20,20] x) => (float[1,24,20,20] y) {
        a = Conv<pads=[1,1,1,1]>(x, w1)
        s = Softmax<axis=1>(a)
        y = Conv(s, w2)
    }"""
    path = make_model(graph, {"w1": (24, 8, 3, 3), "w2": (24, 24, 1, 1)})
    make_data_set(path, {"x": np.random.default_rng(0).standard_normal((1, 8, 20, 20), np.float32)})
    return path


def test_one_run_tunes_both_and_the_records_serve_any_calibration(tune, model):
    options = (model, *TARGET, "--host", "x86-64-v2", "--threads", 1)
    build = ("build", *options, "--calibrate", ".", "--require-tuned", "-o", "model.so")
    tune(*options, "--trials", 2)
    assert "ToAccelerator" in tune(*build, status=1).stderr
    tune("build", model, *TARGET, "--calibrate", ".", "--require-tuned", "-o", "model.so")

    result = tune.json(*options, "--trials", 60)
    host = result["host"]
    assert (result["trials"], result["failed_trials"], host["trials"]) == (60, 0, 12)
    assert (host["target"]["cpu"], host["tuned_task_count"]) == ("x86-64-v2", host["task_count"])
    assert 0 < host["kernels_ms"]["tuned"] <= host["kernels_ms"]["default"]
    for percentile in (99.9, 100):
        assert tune.json(*build, "--percentile", percentile)["host"]["tuned_task_count"] == host["task_count"] > 2
    assert {task["coverage"] for task in tune.json("db", "explain", *options)["host"]["tasks"]} == {"tuned"}
    assert tune.json("inspect", "model.so")["target"] == host["target"]

    # Noise decides which schedule wins, so the log is made to rank them the other way round.
    before = (tune.folder / "model.so").read_bytes()
    with contextlib.closing(sqlite3.connect(tune.folder / "tuning.db")) as log, log:
        log.execute("UPDATE records SET relative_time = 1.0 / rowid WHERE rowid > 50")
    tune(*build, "--percentile", 100)
    assert (tune.folder / "model.so").read_bytes() != before
    tune("verify", "model.so", "--test-data", ".")


def test_a_host_that_cannot_run_here_leaves_the_trials_to_the_layers(tune, model):
    options = (model, *TARGET, "--host", "cortex-a53")
    result = tune(*options, "--trials", 10, "--json")
    assert "the CPU's part is not tuned; name such a machine with --worker" in result.stderr
    summary = json.loads(result.stdout)
    assert (summary["trials"], summary["host"]["tuned_task_count"]) == (10, 0)
    assert "cpu_ms" not in tune.json("bench", *options, "--calibrate", ".")
    assert "--host: code for cortex-a53 cannot run here" in tune.refuses("verify", *options, "--calibrate", ".")


def test_a_nan_cast_to_an_integer_fails_no_trial(tune, make_model):
    """A detector picks each box's level by its area, and half of all random boxes have a negative one."""
    graph = """g (float[64] left, float[64] right) => (int64[64] y) {
        area = Sub(right, left)
        side = Sqrt(area)
        level = Cast<to=7>(side)
        y = Sub(level, first)
    }"""
    result = tune.json(make_model(graph, {"first": np.int64(2)}), *TARGET, "--trials", 5)
    assert (result["failed_trials"], result["host"]["tuned_task_count"]) == (0, 1)


def test_python_takes_a_host(model, tmp_path):
    built = tilewright.build(
        model, tmp_path / "m.so", target="edge16", host="x86-64-v2", calibrate=tmp_path, quiet=True
    )
    assert built["host"]["target"]["cpu"] == "x86-64-v2"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("--host", "cortex-a53"), "the target is not one"),
        (("--target", "edge16", "--host", "gemmini16"), "a host is a CPU"),
        (("--target", "edge16", "--host", "x86-64-all"), "one CPU beside it"),
        (("--target", "edge16", "--host", "cortex-a35"), "'cortex-a35' is neither a preset nor a file"),
    ],
)
def test_refusals(tune, model, options, cause):
    message = tune.refuses("inspect", model, *options)
    assert "--host" in message and cause in message
