"""`tune MODEL.onnx`, as a user runs it and as things go wrong around it."""

import json
import os
import pty
import random
import resource
import signal
import time

import numpy as np
import pytest

from search.tuning_runs import query, record_count, start, wait_until, workers_of

LAYERS = """g (float[1,8,14,14] x) => (float[1,24,14,14] y) {
    first = Conv<pads=[1,1,1,1]>(x, w)
    relu = Relu(first)
    y = Conv(relu, v)
}"""


@pytest.fixture
def model(make_model):
    return make_model(LAYERS, {"w": (44, 8, 3, 3), "v": (24, 44, 1, 1)})


def test_a_second_run_continues_and_repeats_nothing(tune, model, run_onnxruntime):
    first = tune.covers(model, "--trials", 13)
    assert (first["trials"], first["failed_trials"], first["stopped_by"]) == (13, 0, "trials")
    assert first["tuned_task_count"] == first["task_count"] == 2
    assert tune.json("db", "list")["record_count"] == 13

    second = tune.json(model, "--trials", 17, "-o", "model.so")
    assert (second["trials"], second["failed_trials"]) == (17, 0)
    assert min(second["latency_ms"]["tuned"], second["latency_ms"]["default"]) > 0
    kernels = query(tune.folder, "SELECT workload, fingerprint FROM records")
    assert len(kernels) == len(set(kernels)) == 30

    x = np.random.default_rng(0).standard_normal((1, 8, 14, 14), dtype=np.float32)
    np.savez(tune.folder / "in.npz", x=x)
    tune("run", "model.so", "--inputs", "in.npz", "--outputs", "out.npz")
    np.testing.assert_allclose(np.load(tune.folder / "out.npz")["y"], run_onnxruntime(model, {"x": x})["y"], atol=1e-4)


def test_after_a_change_to_one_layer_most_trials_go_there(tune, model, make_model):
    tune.covers(model, "--trials", 30)
    before = {task["task"] for task in tune.json("db", "list")["tasks"]}
    changed = make_model(LAYERS.replace("Relu", "Sigmoid"), {"w": (44, 8, 3, 3), "v": (24, 44, 1, 1)}, path="new.onnx")
    tune(changed, "--trials", 9)
    new = [task["record_count"] for task in tune.json("db", "list")["tasks"] if task["task"] not in before]
    assert sum(new) >= 5


def test_random_search_predicts_nothing(tune, model):
    assert tune.json(model, "--trials", 24, "--strategy", "random")["trials"] == 24
    assert query(tune.folder, "SELECT count(predicted_time) FROM records") == [(0,)]


def test_it_stops_when_the_space_runs_out_or_the_time_or_the_gain(tune, model, make_model):
    tiny = make_model("g (float[2] x) => (float[2] y) { y = Neg(x) }", path="tiny.onnx")
    exhausted = tune.json(tiny, "--trials", 100000)
    assert exhausted["stopped_by"] == "exhausted"
    assert 0 < exhausted["trials"] < 1000
    assert tune.json(tiny)["stopped_by"] in ("exhausted", "no-gain")
    assert tune.json(model, "--trials", 100000, "--time-budget", "2s")["stopped_by"] == "time"


def test_a_model_that_counts_in_floats_is_tuned_with_plain_sums(tune, make_model):
    rng = np.random.default_rng(0)
    x, w = rng.integers(0, 9, (128, 256), np.int32), rng.integers(0, 9, (256, 1024))
    graph = """g (int32[128,256] x) => (float[128,1024] sums, int64[128,1024] counts) {
        real = Cast<to=1>(x)
        sums = MatMul(real, w)
        counts = Cast<to=7>(sums)
    }"""
    model = make_model(graph, {"w": w.astype(np.float32)})
    np.savez(tune.folder / "in.npz", x=x)
    (tune.folder / "zen.json").write_text(json.dumps(tune.json("target") | {"cpu": "znver3"}))
    tune(model, "--target", "zen.json", "-o", "model.so", "--trials", 12)
    assert query(tune.folder, "SELECT count(*) FROM records WHERE schedule LIKE '%paired%'") == [(0,)]
    tune("run", "model.so", "--inputs", "in.npz", "--outputs", "out.npz")
    np.testing.assert_array_equal(np.load(tune.folder / "out.npz")["counts"], x @ w)


def test_a_model_without_tasks(tune, make_model):
    result = tune.json(make_model("g (float[2] x) => (float[2] y) { y = Identity(x) }"), "--trials", 5)
    assert result["trials"] <= 5
    assert result["tuned_task_count"] == result["task_count"]


def test_each_set_of_shapes_is_tuned(tune, make_model):
    model = make_model("g (float[n,24] x) => (float[n,40] y) { y = MatMul(x, w) }", {"w": (24, 40)})
    shapes = ["--opt-shapes", "x:2x24", "--opt-shapes", "x:50x24"]
    assert tune.covers(model, *shapes, "--trials", 10)["tuned_task_count"] == 2
    assert sorted(task["sizes"] for task in tune.json("db", "list")["tasks"]) == [[2], [50]]


def test_a_model_that_refuses_generated_inputs_is_still_tuned(tune, make_model):
    graph = "g (int64[3] i) => (float[3,8] y) { j = Mul(i, big)\n y = Gather(table, j) }"
    result = tune(make_model(graph, {"big": np.array(99), "table": (5, 8)}), "--trials", 3, "--json")
    assert "give real ones with --inputs" in result.stderr
    facts = json.loads(result.stdout)
    assert (facts["raced"], facts["failed_trials"]) == (False, 0)
    assert facts["latency_ms"]["tuned"] == facts["latency_ms"]["estimated"] > 0


def test_a_task_that_cannot_run_at_the_typical_sizes_is_left_out(tune, make_model):
    graph = "g (float[4,n] x) => (float[4] y) { part = Slice(x, ten, eleven, last)\n y = Squeeze(part, last) }"
    constants = {"ten": np.array([10]), "eleven": np.array([11]), "last": np.array([1])}
    result = tune(make_model(graph, constants), "--opt-shapes", "x:4x8", "--trials", 3, "--json")
    assert "cannot run at the typical sizes, so it is not tuned" in result.stderr
    assert json.loads(result.stdout)["failed_trials"] == 0


def test_ctrl_c_keeps_everything_and_leaves_nothing_else(tune, model):
    tuner = start(tune, model, "--trials", 100000, "-o", "model.so")
    wait_until(lambda: record_count(tune.folder) >= 5)
    os.killpg(tuner.pid, signal.SIGINT)
    errors = tuner.communicate()[1]
    assert tuner.returncode == 130
    assert f"Interrupted after {record_count(tune.folder)} trials, all kept in tuning.db" in errors
    assert "Run the same command to continue" in errors
    assert workers_of(tuner) == []
    assert {path.name for path in tune.folder.rglob("*")} == {"model.onnx", "tuning.db", "temporary"}
    assert query(tune.folder, "SELECT count(failure) FROM records") == [(0,)]
    assert tune.json("build", model, "-o", "model.so", "--require-tuned")["tuned_task_count"] == 2


def test_a_worker_killed_from_outside_is_not_blamed_on_a_schedule(tune, model):
    tuner = start(tune, model, "--trials", 40, "--json")
    wait_until(lambda: record_count(tune.folder) >= 3)
    (worker,) = workers_of(tuner)
    os.kill(worker, signal.SIGKILL)
    result = json.loads(tuner.communicate()[0])
    assert (result["trials"], result["failed_trials"]) == (40, 0)


def test_two_tuners_killed_at_random_lose_no_finished_trial(tune, model):
    """TILEWRIGHT_KILLS sets the number of rounds."""
    rng = random.Random(0)
    finished = set()
    for seed in range(int(os.environ.get("TILEWRIGHT_KILLS", "3"))):
        tuners = [start(tune, model, "--trials", 100000, "--seed", 2 * seed + i) for i in range(2)]
        wait_until(lambda known=finished: record_count(tune.folder) >= len(known) + 4)
        for tuner in tuners:
            time.sleep(rng.uniform(0, 0.2))
            finished |= set(query(tune.folder, "SELECT * FROM records"))
            assert tuner.poll() is None, tuner.communicate()
            tuner.kill()
            tuner.communicate()
            wait_until(lambda tuner=tuner: not workers_of(tuner))
        assert tune.json("db", "list")["record_count"] >= len(finished)
        assert finished <= set(query(tune.folder, "SELECT * FROM records"))
        assert query(tune.folder, "PRAGMA integrity_check") == [("ok",)]


def test_a_disk_that_fills_during_tuning_gives_a_clear_error_and_a_whole_log(tune, model):
    tuner = start(tune, model, "--trials", 100000, restore_signals=False)  # Python ignores SIGXFSZ.
    wait_until(lambda: record_count(tune.folder) >= 2)
    size = (tune.folder / "tuning.db").stat().st_size
    resource.prlimit(tuner.pid, resource.RLIMIT_FSIZE, (size, size))
    errors = tuner.communicate()[1]
    assert tuner.returncode == 2
    assert "tuning.db: cannot use the tuning log" in errors
    assert "check that the disk has room" in errors
    assert query(tune.folder, "PRAGMA integrity_check") == [("ok",)]
    assert record_count(tune.folder) >= 2


def test_progress_is_a_bar_on_a_terminal_and_plain_lines_elsewhere(tune, model):
    plain = tune(model, "--trials", 4)
    assert "4/4 trials" in plain.stderr
    assert "\x1b" not in plain.stderr
    assert "in a race of the whole model" in plain.stdout

    screen, terminal = pty.openpty()
    tuner = start(tune, model, "--trials", 4, stderr=terminal)
    tuner.communicate()
    shown = os.read(screen, 1 << 16).decode()
    os.close(terminal)
    os.close(screen)
    bars = [part for part in shown.split("\r") if part.startswith("[")]
    assert "4/4 trials" in bars[-1]
    assert all("left" in bar and "x)" in bar and len(bar.removesuffix("\x1b[K")) < 80 for bar in bars)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--trials", "-1"], "--trials"),
        (["--timeout", "0"], "--timeout"),
        (["--strategy", "lucky"], "lucky"),
        (["-o", "missing/model.so"], "missing"),
        (["--db", "missing/tuning.db"], "missing/tuning.db: cannot use the tuning log"),
        (["--db", "."], "cannot read the tuning log"),
        (["--db", "model.onnx"], "not a tuning log"),
    ],
)
def test_bad_options_are_refused_before_any_trial(tune, model, options, cause):
    assert cause in tune.refuses(model, *options)


def test_a_worker_refuses_what_is_no_request(tune):
    assert "garbled" in tune("worker", input="hello, is anybody there?", status=2).stderr


def test_evidence_grows_from_run_to_run(tune, model):
    def races():
        (choices,) = query(tune.folder, "SELECT choices FROM selections ORDER BY date DESC LIMIT 1")[0]
        return sum(showing["races"] for choice in json.loads(choices) for showing in choice["showings"])

    tune.covers(model, "--trials", 20)
    first = races()
    tune(model, "--trials", 0)
    assert races() > first > 0
    assert "showings" not in tune("db", "export").stdout
