"""An error budget after its choice: the log, builds, verification and the nightly job.

Which layers gain depends on the machine, so most tests write the trade themselves.
"""

import json
import shlex
import sys

import numpy as np
import pytest

import tilewright

GRAPH = """g (float[64,256] x) => (float[64,256] y) {
    hidden = MatMul(x, w)
    relu = Relu(hidden)
    y = MatMul(relu, v)
}"""
WEIGHTS = {"w": (256, 256), "v": (256, 256)}
BUDGET = ("--max-error", "1e-2")
SAMPLES = ("--calibrate", "samples")


def rel_l2(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


@pytest.fixture
def model(make_model, tmp_path):
    """With samples beside it, and an input that is not among them."""
    rng = np.random.default_rng(5)
    (tmp_path / "samples").mkdir()
    for name in (*(f"samples/{k}" for k in range(8)), "unseen"):
        np.savez(tmp_path / f"{name}.npz", x=rng.standard_normal((64, 256), np.float32))
    return make_model(GRAPH, WEIGHTS)


@pytest.fixture
def unseen(model):
    return dict(np.load(model.parent / "unseen.npz"))


@pytest.fixture
def retrain(make_model):
    return lambda: make_model(GRAPH, dict(reversed(WEIGHTS.items())))  # The seeded values go to the other weight.


@pytest.fixture
def built(tune):
    """The bytes of a build."""

    def build(*options):
        tune("build", "model.onnx", "-o", "built.so", *options)
        return (tune.folder / "built.so").read_bytes()

    return build


@pytest.fixture
def error_of(tune, unseen, run_onnxruntime):
    def error(library):
        (actual,) = tilewright.InferenceSession(tune.folder / library).run(None, unseen)
        return rel_l2(actual, run_onnxruntime(tune.folder / "model.onnx", unseen)["y"])

    return error


@pytest.fixture
def score(tmp_path, root, model, unseen, run_onnxruntime):
    """A metric's command, which prints minus the error on one input."""
    np.save(tmp_path / "expected.npy", run_onnxruntime(model, unseen)["y"])
    (tmp_path / "score.py").write_text(
        "import sys, numpy as np, tilewright\n"
        f"x, expected = dict(np.load('{tmp_path}/unseen.npz')), np.load('{tmp_path}/expected.npy')\n"
        "y = tilewright.InferenceSession(sys.argv[1]).run(None, x)[0]\n"
        "print(-np.linalg.norm(y - expected) / np.linalg.norm(expected))\n"
    )
    return shlex.join(["env", f"PYTHONPATH={root}/python", sys.executable, f"{tmp_path}/score.py"])


def test_a_tuning_run_s_library_is_built_again_from_its_log_alone(tune, model, built, error_of):
    result = tune.json(model, "--trials", 6, *BUDGET, *SAMPLES, "-o", "tuned.so")
    assert (result["trials"], result["error"]["limit"], result["error"]["metric"]) == (6, 1e-2, "rel-l2")
    assert result["error"]["measured"] <= 1e-2
    assert error_of("tuned.so") <= 1.25e-2
    assert result["latency_ms"]["float32"] > 0 and result["latency_ms"]["tuned"] > 0
    assert sum(result["arithmetic"].values()) == pytest.approx(1)

    tune("db", "export", "-o", "log.jsonl")
    tune("db", "import", "log.jsonl", "--db", "copy.db")
    tune("db", "prune", "--keep", 1)
    for options in ([], SAMPLES, ["--db", "log.jsonl"], ["--db", "copy.db"], ["--max-error", 0.5]):
        assert built(*BUDGET, *options) == (tune.folder / "tuned.so").read_bytes()
    built()
    assert error_of("built.so") < 1e-5


def test_a_choice_that_takes_all_the_time_is_kept_for_the_next_run(tune, model):
    assert "took all the time" in tune(model, "--time-budget", "1ms", *BUDGET, *SAMPLES).stderr
    assert tune.json(model, "--trials", 2, *BUDGET)["trials"] == 2


def test_tuning_goes_on_with_the_log_s_trade(tune, model, add_trade, built):
    add_trade()
    result = tune.json(model, "--trials", 4, *BUDGET)
    assert (result["arithmetic"], result["error"]["measured"]) == ({"int16": 1}, 0)
    assert tune.json("db", "list")["trade_count"] == 1

    measured = tune.json(model, "--trials", 0, *BUDGET, *SAMPLES, "-o", "tuned.so")["error"]
    assert 1e-6 < measured["measured"] < 1e-2
    assert [trade["error"] for trade in tune.json("db", "list")["trades"]] == [measured]
    assert json.loads(tune.json("inspect", "tuned.so")["metadata"]["tilewright.error"]) == measured
    assert built(*BUDGET) == (tune.folder / "tuned.so").read_bytes()
    assert built() == (tune.folder / "float32.so").read_bytes()


def test_tuning_gives_up_layers_that_pass_the_budget(tune, model, add_trade, built, error_of):
    add_trade(max_error=1e-6)
    result = tune(model, "--trials", 2, "--max-error", 1e-6, *SAMPLES, "-o", "tuned.so")
    assert "passed its budget" in result.stderr
    assert error_of("tuned.so") < 2e-6
    assert built("--max-error", 1e-6) == (tune.folder / "tuned.so").read_bytes()


def test_a_build_takes_its_own_budget_s_trade_or_else_the_fastest_within_it(tune, model, add_trade):
    add_trade(max_error=1e-3, nanoseconds=600)
    add_trade(max_error=2e-3, nanoseconds=400)
    add_trade(max_error=1e-2, nanoseconds=500)
    add_trade(max_error=1e-4, nanoseconds=100, metric="cosine")
    add_trade(max_error=1e-3, nanoseconds=100, weights="0")

    def limit(*options):
        return tune.json("db", "explain", model, "--max-error", *options)["error"]["limit"]

    assert [limit(given) for given in (1.5e-3, 1e-2, 1)] == [1e-3, 1e-2, 2e-3]
    assert limit(1, "--metric", "cosine") == 1e-4
    assert limit(1e-2, "--threads", 7) == 1e-2
    for options in ([5e-4], [1, "--metric", "top1"], [1, "--target", "x86-64"]):
        message = tune.refuses("build", model, "-o", "m.so", "--max-error", *options)
        assert "0.002 (rel-l2) on " in message and "0.0001 (cosine) on " in message and "--calibrate DIR" in message


def test_every_command_follows_the_trade_and_only_with_a_budget(tune, model, add_trade, unseen, run_onnxruntime):
    add_trade()
    for options, arithmetic, (least, most) in (([], "float32", (0, 1e-6)), (BUDGET, "int16", (1e-5, 1e-2))):
        assert {task["arithmetic"] for task in tune.json("inspect", model, *options)["tasks"]} == {arithmetic}
        assert ("in int16" in tune("inspect", model, *options).stdout) == bool(options)
        tune("run", model, *options, "--inputs", "unseen.npz", "--outputs", "y.npy")
        assert least <= rel_l2(np.load(tune.folder / "y.npy"), run_onnxruntime(model, unseen)["y"]) < most
    tune("bench", model, *BUDGET, "--runs", 2)
    tune("build", model, *BUDGET, "-o", "m.so", "--dump", "narrow")
    assert list(tune.folder.glob("narrow/*-narrow.graph"))
    session = tilewright.InferenceSession(model, db=tune.folder / "tuning.db", max_error=1e-2, metric="rel-l2")
    assert json.loads(session.get_modelmeta().custom_metadata_map["tilewright.error"])["limit"] == 1e-2


def test_after_retraining_a_build_checks_again_or_stops(tune, model, add_trade, retrain, error_of):
    add_trade()
    add_trade(max_error=1e-6)
    retrain()
    log = (tune.folder / "tuning.db").read_bytes()
    message = tune.refuses("build", model, *BUDGET, "-o", "m.so")
    assert "other weights" in message and "--calibrate DIR" in message
    assert "--calibrate DIR" in tune.refuses(model, *BUDGET)

    assert "2 of 2 layers still narrow" in tune("build", model, *BUDGET, *SAMPLES, "-o", "m.so").stderr
    assert 1e-5 < error_of("m.so") < 1e-2
    assert "0 of 2 layers still narrow" in tune("build", model, "--max-error", 1e-6, *SAMPLES, "-o", "m.so").stderr
    assert error_of("m.so") < 2e-6
    assert (tune.folder / "tuning.db").read_bytes() == log


def test_a_budget_that_allows_nothing_gives_the_float32_build(tune, model, built):
    result = tune(model, "--trials", 2, "--max-error", 0, *SAMPLES, "-o", "tuned.so", "--json")
    assert "this is the float32 build" in result.stderr
    assert json.loads(result.stdout)["arithmetic"] == {"float32": 1}
    assert built() == built("--max-error", 0) == (tune.folder / "tuned.so").read_bytes()


@pytest.mark.parametrize(("metric", "limit"), [("rel-l2", 1e-2), ("cosine", 5e-5)])
def test_verify_holds_a_library_to_its_own_budget(
    tune, model, add_trade, unseen, run_onnxruntime, make_data_set, metric, limit
):
    add_trade(metric=metric, max_error=limit)
    budget = ("--metric", metric, "--max-error", limit)
    tune("build", model, *budget, "-o", "m.so")
    y = run_onnxruntime(model, unseen)["y"]
    noise = np.random.default_rng(0).standard_normal(y.shape, np.float32) * y.std()

    def verify(expected, *options, status):
        return tune("verify", *options, "--test-data", make_data_set(model, unseen, {"y": expected}), status=status)

    # Both limits stand for noise of 1%.
    assert "1.25 times the budget" in verify(y + 0.0105 * noise, "m.so", status=0).stderr
    verify(y + 0.0105 * noise, model, *budget, "--per-node", status=0)
    assert f"the {metric} error is" in verify(y + 0.014 * noise, "m.so", *budget, status=1).stdout
    verify(y + 0.014 * noise, "m.so", "--rel-l2", 0.1, status=0)
    verify(y, "m.so", "--rel-l2", 1e-6, status=1)
    y[3, 4] = np.nan
    assert "expected nan" in verify(y, "m.so", status=1).stdout
    for library, given in (("m.so", limit / 2), ("float32.so", limit)):
        assert "cannot change a library" in tune.refuses("bench", library, "--metric", metric, "--max-error", given)


def test_verify_counts_changed_answers_over_all_data_sets(tune, model, add_trade, unseen, make_data_set):
    add_trade(metric="top1", max_error=0.02)
    tune("build", model, "--metric", "top1", "--max-error", 0.02, "-o", "m.so")
    (y,) = tilewright.InferenceSession(tune.folder / "m.so").run(None, unseen)
    changed = y.copy()
    changed[:3] *= -1
    make_data_set(model, unseen, {"y": changed})
    assert "the top1 error is 0.0469" in tune("verify", "m.so", "--test-data", ".", status=1).stdout
    make_data_set(model, unseen, {"y": 2 * y}, index=1)
    tune("verify", "m.so", "--test-data", ".")


def test_a_command_stays_out_of_the_library_and_is_checked_with_the_model(tune, model, add_trade, built, score):
    for limit, status in ((1e-2, 0), (1e-6, 1)):
        add_trade(metric="command", command=score, max_error=limit)
        budget = ("--metric-command", score, "--max-error", limit)
        assert b"score.py" not in built(*budget)
        assert "need only match in shapes" in tune("verify", model, *budget).stderr
        tune("verify", model, *budget, *SAMPLES, status=status)
    assert "only for" in tune.refuses("build", model, "-o", "m.so", "--metric-command", "./other", *BUDGET)


def test_a_worker_measures_the_choice(tune, model, built, error_of):
    worker = ("--worker", shlex.join([str(tune.program), "worker"]))
    assert tune.json(model, "--trials", 4, *BUDGET, *SAMPLES, *worker, "-o", "tuned.so")["error"]["measured"] <= 1e-2
    assert error_of("tuned.so") <= 1.25e-2
    assert built(*BUDGET) == (tune.folder / "tuned.so").read_bytes()
    tune("verify", model, *BUDGET, *SAMPLES, *worker)


def test_cmake_passes_a_budget_on(tune, model, add_trade, built, shell):
    command = 'cd /; ./score "a b"'
    add_trade(metric="command", command=command)
    (tune.folder / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.20)
        project(User NONE)
        find_package(Tilewright REQUIRED)
        tilewright_add_model(model MODEL model.onnx LOG tuning.db MAX_ERROR 1e-2 METRIC_COMMAND [[{command}]]
                             CALIBRATE samples)""")
    shell("cmake -S . -B build -G Ninja && cmake --build build", tune.folder)
    assert next(tune.folder.rglob("libmodel.so")).read_bytes() == built(*BUDGET, "--metric-command", command)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (BUDGET, ["--max-error: the error is measured on sample inputs", "give --calibrate DIR"]),
        ([*BUDGET, "--calibrate", "nowhere"], ["nowhere"]),
        ([*BUDGET, "--calibrate", "unseen.npz"], ["sample", "fix: "]),
        ([*BUDGET, "--calibrate", "narrow"], ["narrow/", "256"]),
        ([*BUDGET, *SAMPLES, "--metric-command", "echo sorry; false"], ["echo sorry; false", "sorry"]),
        ([*BUDGET, *SAMPLES, "--metric-command", "echo splendid #"], ["echo splendid #", "number"]),
        (["--max-error=-1"], ["'-1' is not a number of zero or more"]),
        (["--max-error", "nan"], ["'nan' is not a number of zero or more"]),
        (["--metric", "cosine"], ["--metric: there is no limit", "--max-error"]),
        (["--metric-command", "true"], ["--metric-command: there is no limit"]),
        ([*BUDGET, "--metric", "command"], ["not one of rel-l2, cosine, top1"]),
        ([*BUDGET, "--metric", "rel-l2", "--metric-command", "true"], ["are both given"]),
        ([*BUDGET, *SAMPLES, "--exact"], ["--exact asks for plain sums"]),
    ],
    ids=range(13),
)
def test_a_bad_budget_says_what_to_give(tune, model, options, words):
    (tune.folder / "narrow").mkdir()
    for k in range(8):
        np.savez(tune.folder / f"narrow/{k}.npz", x=np.ones((64, 3), np.float32))
    message = tune.refuses(model, "--trials", 1, "-o", "m.so", *options)
    assert [word for word in words if word not in message] == [], message


class TestNightly:
    @pytest.fixture
    def night(self, tune):
        def run(keys, status=0):
            suite = f'race_time = "1s"\nthreshold_percent = 900\n[[model]]\npath = "model.onnx"\n{keys}\n'
            (tune.folder / "suite.toml").write_text(suite)
            result = tune("regress", "suite.toml", "--json", status=status)
            return result.stderr if status == 2 else json.loads(result.stdout)["models"][0]

        return run

    def test_it_tunes_under_the_budget_and_again_after_retraining(self, tune, model, night, retrain):
        keys = 'trials = 2\nmax_error = 1e-2\ncalibrate = "samples"'
        assert night(keys)["error"]["measured"] <= 1e-2
        retrain()
        assert night(keys)["error"]["limit"] == 1e-2
        tune("build", model, *BUDGET, "--db", "nightly-state/tuning.jsonl", "-o", "m.so")

    def test_it_fails_when_the_error_passes_the_budget(self, model, night, add_trade, unseen, make_data_set):
        add_trade()
        add_trade(max_error=1e-6)
        make_data_set(model, unseen)
        for judge in ('calibrate = "samples"', 'test_data = "."', 'inputs = "unseen.npz"'):
            keys = f'trials = 0\ndb = "tuning.db"\n{judge}\nmax_error = '
            assert night(keys + "1e-2")["passed"]
            failure = night(keys + "1e-6", status=1)["failures"][0]
            assert failure["kind"] == "outputs" and "the rel-l2 error is" in failure["message"]

    def test_a_bad_budget_is_named_with_its_line(self, night):
        assert "suite.toml:5: metric: 'best' is not one of" in night('metric = "best"', status=2)
        assert "suite.toml:3: metric: there is no limit for it to judge" in night('metric = "top1"', status=2)
