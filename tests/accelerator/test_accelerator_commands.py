"""Tuning, calibrating, building and exporting for an accelerator."""

import csv
import json
import os

import numpy as np
import pytest

TARGET = ("--target", "gemmini16")


@pytest.fixture
def model(make_model, make_data_set):
    graph = """g (float[1,3,30,30] x) => (float[1,10] y) {
        a = Conv<pads=[1,1,1,1]>(x, w1, b1)
        r = Relu(a)
        d = Conv<strides=[2,2]>(r, w2)
        p = GlobalAveragePool(d)
        f = Flatten(p)
        g = MatMul(f, m)
        y = Softmax(g)
    }"""
    path = make_model(graph, {"w1": (40, 3, 3, 3), "b1": (40,), "w2": (96, 40, 3, 3), "m": (96, 10)})
    make_data_set(path, {"x": np.random.default_rng(0).standard_normal((1, 3, 30, 30), np.float32)})
    return path


def outputs_of(tune, library):
    tune("run", library, "--inputs", "test_data_set_0", "--outputs", "out.npz")
    return np.load(tune.folder / "out.npz")["y"].tobytes()


def test_tuning_is_repeatable_and_never_changes_a_result(tune, model):
    first = tune.json(model, *TARGET, "--trials", 60, "--seed", 3)
    assert (first["trials"], first["failed_trials"], first["tuned_task_count"]) == (60, 0, 4)
    assert first["cycles"]["tuned"] < first["cycles"]["default"] / 1.2
    assert all(layer["cycles"]["tuned"] <= layer["cycles"]["default"] for layer in first["layers"])

    def on_one_core():
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:1])

    again = tune.json(model, *TARGET, "--trials", 60, "--seed", 3, "--db", "again.db", preexec_fn=on_one_core)
    assert again["layers"] == first["layers"]
    assert tune.json(model, *TARGET, "--trials", 10)["cycles"]["tuned"] <= first["cycles"]["tuned"]
    assert tune.json("db", "list")["record_count"] == 70

    tune("db", "export", "-o", "log.jsonl")
    tune("build", model, *TARGET, "--calibrate", ".", "-o", "baseline.so", "--db", "none.db")
    build = ("build", model, *TARGET, "--scales", "baseline.scales.json", "--require-tuned", "-o")
    assert tune.json(*build, "tuned.so")["region_count"] == 1
    tune(*build, "exported.so", "--db", "log.jsonl")
    assert (tune.folder / "tuned.so").read_bytes() == (tune.folder / "exported.so").read_bytes()
    assert outputs_of(tune, "tuned.so") == outputs_of(tune, "baseline.so")
    assert tune.json("inspect", model, "--target", "gemmini16-small")["tuned_task_count"] == 0
    assert "4 tuned" in tune("db", "explain", model, *TARGET).stdout


def test_a_record_of_an_earlier_timing_model_is_counted_again(tune, model):
    tuned = tune.json(model, *TARGET, "--trials", 24)
    lines = [json.loads(line) for line in tune("db", "export").stdout.splitlines()]
    records = [line for line in lines if "cycles" in line]
    for record in records:
        record["generator"] -= 1
    slow = max(records, key=lambda record: record["cycles"][0])
    slow.update(schedule={"form": "systolic", "decisions": {"tile.outputs": 16}}, relative_time=0.01)
    (tune.folder / "old.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    report = tune.json("inspect", model, *TARGET, "--db", "old.jsonl")
    assert report["tuned_task_count"] == 4
    assert all(layer["cycles"]["tuned"] <= layer["cycles"]["default"] for layer in report["layers"])
    assert sum(old != new for old, new in zip(report["layers"], tuned["layers"], strict=True)) <= 1


def test_a_residual_sum_runs_inside_its_layer_and_changes_no_result(tune, make_model, make_data_set):
    graph = """g (float[1,64,28,28] x) => (float[1,128,28,28] y) {
        a = Conv(x, w1)
        b = Conv(a, w2)
        s = Add(a, b)
        y = Relu(s)
    }"""
    model = make_model(graph, {"w1": (128, 64, 1, 1), "w2": (128, 128, 1, 1)})
    make_data_set(model, {"x": np.random.default_rng(0).standard_normal((1, 64, 28, 28), np.float32)})
    report = tune.json(model, *TARGET, "--trials", 30)
    assert [layer["joined"] for layer in report["layers"]] == [False, False, True]
    tune("verify", model, *TARGET, "--calibrate", ".", "--test-data", ".")
    (program,) = tune.json("export", model, *TARGET, "--calibrate", ".", "-o", "out")["files"]
    assert tune.json("emulate", program)["cycles"] == report["cycles"]["tuned"]


def test_bench_keeps_cycles_and_time_apart(tune, model):
    counted = tune.json("bench", model, *TARGET, "--trace", "trace.json")
    assert "cpu_ms" not in counted
    # One launch serves all four layers.
    assert counted["cycles"]["tuned"] <= sum(layer["cycles"]["tuned"] for layer in counted["layers"]) - 3000
    layer = counted["layers"][1]
    assert layer["utilisation"] == pytest.approx(14 * 14 * 96 * 40 * 9 / 256 / layer["cycles"]["tuned"])
    assert 0 < sum(layer["stalls"].values()) <= layer["cycles"]["tuned"] - layer["busy"]["execute"]
    names = {event["name"] for event in json.loads((tune.folder / "trace.json").read_text())["traceEvents"]}
    assert layer["label"] in names and len(names) > 6

    tune("build", model, *TARGET, "--calibrate", ".", "-o", "model.so")
    measured = tune.json("bench", "model.so", "--runs", 2)
    assert measured["layers"] == counted["layers"]
    assert 0 < measured["cpu_ms"]["median"] < measured["latency_ms"]["median"]
    assert "the CPU's part is not counted" in tune("bench", "model.so", "--runs", 1).stdout
    assert "gemmini16" in tune("inspect", "model.so").stdout


def test_calibration_says_what_is_wrong(tune, model, make_model):
    for command in (("build", model, "-o", "model.so"), (model, "-o", "model.so"), ("verify", model)):
        assert "pass --calibrate DIR" in tune.refuses(*command, *TARGET)
    build = ("build", model, *TARGET, "-o", "model.so")
    (tune.folder / "samples").mkdir()
    assert "'samples' holds no sample" in tune.refuses(*build, "--calibrate", "samples")
    assert "'nowhere' does not exist" in tune.refuses(*build, "--calibrate", "nowhere")
    np.savez(tune.folder / "samples/good.npz", x=np.ones((1, 3, 30, 30), np.float32))
    np.savez(tune.folder / "samples/wrong.npz", x=np.ones((1, 30, 30, 3), np.float32))
    message = tune.refuses(*build, "--calibrate", "samples")
    assert all(part in message for part in ("wrong.npz", "'x'", "[1,30,30,3]"))

    tune("inspect", model, *TARGET, "--calibrate", "samples/good.npz", "--scales", "scales.json")
    saved = json.loads((tune.folder / "scales.json").read_text())
    assert saved["scales"]["x"] == pytest.approx(1 / 127)
    tune("build", model, "--target", "edge16", "--scales", "scales.json", "-o", "other.so")
    for change, cause in (({"scales": {"x": 0}}, "scale of 'x'"), ({"model_hash": "0"}, "another model")):
        (tune.folder / "bad.json").write_text(json.dumps(saved | change))
        assert cause in tune.refuses(*build, "--scales", "bad.json")


def test_hardware_files(tune, model):
    tune("target", *TARGET, "-o", "same.json")
    tune(model, "--target", "same.json", "--trials", 4)
    assert tune.json("inspect", model, *TARGET)["tuned_task_count"] == 4
    for description, named in (
        ({"dim": 16, "scratchpad": 1}, "'scratchpad'"),
        ({"dim": 0}, "dim"),
        ({"dimm": 8}, "dimm"),
    ):
        (tune.folder / "bad.json").write_text(json.dumps(description))
        message = tune.refuses("inspect", model, "--target", "bad.json")
        assert "bad.json" in message and named in message

    (tune.folder / "slow.json").write_text('{"read_gap": 30}')
    usual, slow = tune.json("sweep", model, "gemmini16", "slow.json", "--trials", 12)["results"]
    assert usual["cycles"]["default"] < slow["cycles"]["default"] > slow["cycles"]["tuned"]
    assert "x86-64-v3: this is a CPU" in tune.refuses("sweep", model, "edge16", "x86-64-v3", "--db", "new.db")


def test_exports(tune, model):
    tuned = tune.json(model, *TARGET, "--trials", 40)
    export = ("export", model, *TARGET, "-o", "out")
    assert "pass --calibrate" in tune.refuses(*export)
    (program,) = tune.json(*export, "--calibrate", ".")["files"]
    assert tune.json("emulate", program)["cycles"] == tuned["cycles"]["tuned"]
    (source,) = tune.json(*export, "--calibrate", ".", "--format", "c")["files"]
    assert "model_region1_run" in (tune.folder / source).read_text()

    (table,) = tune.json(*export, "--format", "tiles")["files"]
    rows = list(csv.DictReader((tune.folder / table).read_text().splitlines()))
    assert [row["kind"] for row in rows] == ["conv", "conv", "matmul", "matmul"]
    for row, layer in zip(rows, tuned["layers"], strict=True):
        assert int(row["cycles"]) <= int(row["baseline_cycles"]) == layer["cycles"]["default"]


def test_an_exported_program_gives_the_librarys_results(tune, make_model):
    """Three layers are enough for the input's memory to be free when the output needs some."""
    graph = """g (int8[32,32] x) => (int8[32,32] y) <float s = {0.125}, int8 z = {0}> {
        p = DequantizeLinear(x, s, z)
        a = MatMul(p, u)
        b = MatMul(a, v)
        c = MatMul(b, w)
        y = QuantizeLinear(c, s, z)
    }"""
    model = make_model(graph, dict.fromkeys("uvw", (32, 32)))
    (tune.folder / "samples").mkdir()
    np.savez(tune.folder / "samples/0.npz", np.random.default_rng(0).integers(-30, 30, (32, 32), np.int8))
    options = (*TARGET, "--calibrate", "samples", "--host-speed", 0.001)
    (program,) = tune.json("export", model, *options, "-o", "out")["files"]
    traffic = tune.json("emulate", program, "--inputs", "samples/0.npz", "--outputs", "emulated.npz")["tensors"]
    assert [(tensor["bytes_read"], tensor["bytes_written"]) for tensor in traffic] == [(1024, 0), (0, 1024)]
    tune("run", model, *options, "--inputs", "samples/0.npz", "--outputs", "run.npz")
    (emulated,) = np.load(tune.folder / "emulated.npz").values()
    assert emulated.any() and emulated.tobytes() == np.load(tune.folder / "run.npz")["y"].tobytes()


def night(tune, *options, status=0, **keys):
    settings = {"target": "gemmini16", "trials": 0, "threshold_percent": 1000, "path": "model.onnx", **keys}
    lines = [f"{key} = {json.dumps(value)}" for key, value in settings.items()]
    (tune.folder / "suite.toml").write_text("\n".join(["[[model]]", *lines]))
    (result,) = json.loads(tune("regress", "suite.toml", "--json", *options, status=status).stdout)["models"]
    return result, [failure["kind"] for failure in result["failures"]]


def test_a_night_compares_cycles_exactly(tune, model):
    first, _ = night(tune)
    assert (first["verdict"], first["cycles"]) == ("new", tune.json("inspect", model, *TARGET)["cycles"])
    assert "the outputs were not checked" in first["notes"][0]
    tuned, _ = night(tune, trials=40)
    assert (tuned["verdict"], tuned["baseline_cycles"]) == ("faster", first["cycles"]["tuned"])
    same, _ = night(tune, "--markdown", "summary.md")
    assert (same["verdict"], same["ratio"]) == ("same", 1)
    assert f"{tuned['cycles']['tuned']:,} cycles" in (tune.folder / "summary.md").read_text()

    slower, kinds = night(tune, db="empty.db", status=1)
    assert (slower["verdict"], kinds) == ("slower", ["slower", "coverage"])
    layers = tune.json("inspect", model, *TARGET, "--db", "nightly-state/tuning.db")["layers"]
    worst = max(layers, key=lambda layer: layer["cycles"]["default"] - layer["cycles"]["tuned"])
    blamed = slower["slower_kernels"][0]
    assert (blamed["node"], blamed["baseline_cycles"]) == (worst["node"], worst["cycles"]["tuned"])
    assert night(tune, "--accept", db="empty.db")[0]["baseline_updated"]


@pytest.mark.parametrize(
    ("rise", "layer_gain", "verdict"), [(1.008, 1, "same"), (1.008, 0, "slower"), (1.012, 1000, "slower")]
)
def test_a_night_forgives_only_a_small_rise_with_faster_layers(tune, model, rise, layer_gain, verdict):
    night(tune)
    (path,) = tune.folder.glob("nightly-state/emulated-*/model/baseline.json")
    facts = json.loads(path.read_text())
    facts["accelerator"]["cycles"] = round(facts["accelerator"]["cycles"] / rise)
    facts["accelerator"]["layers"][0]["cycles"] += layer_gain
    path.write_text(json.dumps(facts))
    assert night(tune, status=int(verdict == "slower"))[0]["verdict"] == verdict


def test_a_night_does_not_compare_with_the_cycles_of_another_timing_model(tune, model):
    night(tune)
    (path,) = tune.folder.glob("nightly-state/emulated-*/model/baseline.json")
    facts = json.loads(path.read_text())
    del facts["timing_model"]
    facts["accelerator"]["cycles"] = 1
    path.write_text(json.dumps(facts))
    assert [night(tune)[0]["verdict"] for _ in range(2)] == ["new", "same"]


def test_a_night_fails_if_less_is_offloaded_or_the_outputs_are_wrong(tune, model):
    checked = {"calibrate": ".", "test_data": "."}
    assert night(tune, **checked)[0]["notes"] == []
    assert night(tune, **checked, rel_l2=1e-6, status=1)[1] == ["outputs"]
    fewer, kinds = night(tune, deny_op=["MatMul"], status=1)
    assert (fewer["verdict"], kinds, fewer["baseline_updated"]) == ("faster", ["offload"], False)

    (facts,) = tune.folder.glob("nightly-state/emulated-*/model/baseline.json")
    facts.write_text(json.dumps({**json.loads(facts.read_text()), "accelerator": {"cycles": "many"}}))
    assert "replace it with --accept" in night(tune, status=1)[0]["failures"][0]["message"]
    assert night(tune, "--accept")[0]["verdict"] == "new"
