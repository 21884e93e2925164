"""The nightly job. Planted changes are tenfold or more, so that no verdict depends on a quiet machine."""

import json
import re
import shlex
import shutil
from xml.etree import ElementTree

import numpy as np
import pytest

SUITE = 'trials = 0\nthreads = 1\nrace_time = "1s"\n\n[[model]]\nname = "net"\npath = "model.onnx"\n'


@pytest.fixture
def suite(tmp_path):
    (tmp_path / "suite.toml").write_text(SUITE)
    return tmp_path / "suite.toml"


@pytest.fixture
def write_model(make_model):
    def write(window, x="x"):
        graph = f"""g (float[1,16,32,32] {x}) => (float[1,16,32,32] y) {{
            first = Conv({x}, a)
            y = Conv<auto_pad="SAME_UPPER">(first, b)
        }}"""
        return make_model(graph, {"a": (16, 16, 1, 1), "b": (16, 16, window, window)})

    return write


@pytest.fixture
def night(tune, suite):
    return lambda *options, status=0: tune.json("regress", suite, *options, status=status)["models"][0]


def test_the_baseline_moves_only_with_a_gain_or_with_accept(night, write_model, tmp_path):
    write_model(window=1)
    assert night()["verdict"] == "new"
    assert night()["verdict"] == "same"

    write_model(window=13)
    for _ in range(2):
        slower = night(status=1)
        assert slower["verdict"] == "slower" and not slower["baseline_updated"]
    assert 1 < slower["ratio_interval"][0] <= slower["ratio"] <= slower["ratio_interval"][1]
    assert slower["slower_kernels"][0]["node"] == "make_y"
    assert night("--accept")["baseline_updated"]

    write_model(window=1)
    assert night()["baseline_updated"]
    (history,) = (tmp_path / "nightly-state").glob("*/history.jsonl")
    verdicts = [json.loads(line)["verdict"] for line in history.read_text().splitlines()]
    assert verdicts == ["new", "same", "slower", "slower", "slower", "faster"]


def test_a_renamed_input_does_not_hide_a_slowdown(night, write_model):
    write_model(window=1)
    night()
    write_model(window=1, x="image")
    assert night(status=None)["rounds"] >= 8
    write_model(window=13, x="image")
    assert night(status=1)["verdict"] == "slower"


def test_another_machine_or_other_shapes_start_a_baseline(night, suite, small_model):
    night()
    for change in ("threads = 2", 'dim = "batch=5"'):
        suite.write_text(f"{SUITE}{change}\n")
        assert night()["verdict"] == "new"


def test_wrong_outputs_are_never_accepted(night, suite, small_model, make_data_set):
    make_data_set(small_model, {"x": np.ones((1, 3, 9, 9), np.float32)}, {"y": np.full((1, 4), 9, np.float32)})
    suite.write_text(SUITE + 'test_data = "."\n')
    result = night("--accept", status=1)
    assert result["failures"][0]["kind"] == "outputs" and not result["baseline_updated"]


def test_a_lost_log_is_lost_coverage(night, suite, small_model, tmp_path):
    suite.write_text(SUITE + "trials = 12\n")
    assert night()["tuned_task_count"] > 0
    assert (tmp_path / "nightly-state/tuning.jsonl").stat().st_size > 0
    suite.write_text(SUITE + 'db = "lost.db"\n')
    assert "coverage" in [failure["kind"] for failure in night(status=1)["failures"]]


def test_a_model_that_was_never_tuned_has_no_coverage_to_lose(night, make_model):
    make_model("g (float[8,8] x) => (float[8,8] y) { y = MatMul(x, w) }", {"w": (8, 8)})
    night()
    make_model("g (float[8,8] x) => (float[8,8] y) { h = MatMul(x, w)\n y = Softmax(h) }", {"w": (8, 8)})
    result = night(status=None)
    assert result["task_count"] == 2 and "coverage" not in [failure["kind"] for failure in result["failures"]]


@pytest.mark.parametrize("damaged", ["baseline.so", "baseline.json"])
def test_a_damaged_baseline_is_replaced_only_with_accept(night, small_model, tmp_path, damaged):
    night()
    next(tmp_path.rglob(damaged)).write_text("{}")
    assert "the baseline cannot be used" in night(status=1)["failures"][0]["message"]
    assert night("--accept")["verdict"] == "new"


@pytest.mark.parametrize(("lost", "options"), [("*/net", []), ("*/", ["--require-state"])])
def test_a_lost_baseline_fails_every_night_until_it_is_accepted(night, small_model, tmp_path, lost, options):
    night()
    assert night(*options)["verdict"] == "same"
    shutil.rmtree(next((tmp_path / "nightly-state").glob(lost)))
    for _ in range(2):
        result = night(*options, status=1)
        assert [failure["kind"] for failure in result["failures"]] == ["state"] and not result["baseline_updated"]
    assert night(*options, "--accept")["baseline_updated"]
    assert night(*options)["verdict"] == "same"


def test_a_new_model_or_machine_is_no_lost_state(night, suite, small_model):
    night()
    for text in (SUITE.replace('"net"', '"other"'), SUITE + "threads = 2\n"):
        suite.write_text(text)
        assert night("--require-state")["verdict"] == "new"


def test_logs_of_one_name_each_keep_their_export(tune, make_model, suite):
    logs = {"one": 'db = "one/tuning.db"', "two": 'db = "two/tuning.db"', "own": ""}
    for width, name in enumerate(logs, 8):
        make_model(f"g (float[{width}] x) => (float[{width}] y) {{ y = Relu(x) }}", path=f"{name}/{name}.onnx")
    suite.write_text("trials = 1\n" + "".join(f'[[model]]\npath = "{n}/{n}.onnx"\n{db}\n' for n, db in logs.items()))
    exports = [result["exported_log"] for result in tune.json("regress", suite, "--state", "s")["models"]]
    assert exports == ["s/tuning-one.jsonl", "s/tuning-two.jsonl", "s/tuning.jsonl"]
    for name, export in zip(logs, exports, strict=True):
        tune("build", f"{name}/{name}.onnx", "--db", export, "--require-tuned", "-o", "model.so")


def test_a_summary_does_not_replace_the_state(tune, night, suite, small_model, tmp_path):
    night()
    for name, cause in (("history.jsonl", "the history of a nightly job"), ("baseline.json", "this is a baseline")):
        assert cause in tune.refuses("regress", suite, "--markdown", next(tmp_path.rglob(name)))


def test_a_broken_model_stops_nothing_and_names_stay_text(tune, suite, small_model, tmp_path):
    name = '../<b>|"&*'
    suite.write_text(f"[[model]]\nname = '{name}'\npath = 'missing.onnx'\n[[model]]\npath = 'model.onnx'\ntrials = 0\n")
    report = tune.json("regress", suite, "--junit", "out/junit.xml", "--markdown", "out/summary.md", status=1)
    assert [(each["name"], each["verdict"]) for each in report["models"]] == [(name, None), ("model", "new")]

    broken, sound = ElementTree.parse(tmp_path / "out/junit.xml").iter("testcase")
    assert broken.get("name") == name and "missing.onnx" in broken.find("failure").get("message")
    assert sound.find("failure") is None
    markdown = (tmp_path / "out/summary.md").read_text()
    assert "<b>" not in markdown
    assert len({line.count("|") for line in markdown.splitlines() if line.startswith("|")}) == 1


def test_a_suite_reads_the_same_however_it_is_saved(night, suite, small_model):
    night()
    text = "\ufeff" + SUITE.replace("threads = 1", 'threads = "1"').replace("race_time", "race-time")
    suite.write_bytes(text.replace("\n", "\r\n\r\n").encode())
    assert night()["verdict"] == "same"


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("trials", "trails", "suite.toml:1: unknown key 'trails'\nfix: did you mean trials?"),
        ("[[model]]", "[[models]]", "did you mean [[model]]?"),
        ("[[model]]", "[model]", "the suite has no models"),
        ("threads = 1", "threads = 0", "suite.toml:2: threads: '0' is not a whole number"),
        ("threads = 1", "threads = [1]", "suite.toml:2: threads: the value must be text or a number"),
        ("threads = 1", "threads =", "suite.toml:2: "),
        ("threads = 1", "<<<<<<< HEAD", "suite.toml:2: the file holds a merge conflict marker"),
        ("threads = 1", 'input_shapes = "x:big"', "suite.toml:2: input_shapes: "),
        ("threads = 1", 'target = "pentium"', "suite.toml:2: target: "),
        ('"1s"', '"soon"', "suite.toml:3: race_time: 'soon' is not a duration"),
        ('path = "model.onnx"', "", "suite.toml:5: the model has no path"),
        ('name = "net"', 'path = "model.onnx"\n[[model]]', "suite.toml:7: two models have the name 'model'"),
    ],
)
def test_a_bad_suite_is_explained_and_changes_nothing(tune, suite, old, new, said):
    suite.write_text(SUITE.replace(old, new))
    assert said in tune.refuses("regress", "suite.toml")


def test_the_guide_works(tune, root, tmp_path):
    shutil.copytree(root / "examples", tmp_path / "examples")
    suite = tmp_path / "examples/nightly.toml"
    suite.write_text(suite.read_text().replace("trials = 100", 'trials = 20\nrace_time = "1s"'))
    commands = re.search(r"```sh\n(.*?)```", (root / "docs/nightly.md").read_text(), re.DOTALL)[1].splitlines()
    for command in commands:
        tune(*shlex.split(command)[1:])
    assert "| convnet | passed | new |" in (tmp_path / "summary.md").read_text()
    assert (tmp_path / "convnet.so").exists()


def test_shards_divide_a_suite_and_their_logs_merge(tune, make_model, suite):
    names = ["a", "b", "c"]
    for width, name in enumerate(names, 8):
        make_model(f"g (float[{width}] x) => (float[{width}] y) {{ y = Relu(x) }}", path=f"{name}.onnx")
    suite.write_text("trials = 1\n" + "".join(f'[[model]]\npath = "{name}.onnx"\n' for name in names))
    shards = [tune.json("regress", suite, "--shard", f"{k}/2", "--state", k)["models"] for k in (1, 2)]
    assert [[model["name"] for model in shard] for shard in shards] == [["a", "c"], ["b"]]
    tune("db", "merge", "1/tuning.db", "2/tuning.db")
    for name in names:
        tune("build", f"{name}.onnx", "-o", "model.so", "--require-tuned")
    assert tune.json("regress", suite, "--shard", "4/4", "--state", "1") == {"passed": True, "models": []}
    for shard in ("0/2", "3/2", "2"):
        assert "--shard" in tune.refuses("regress", suite, "--shard", shard)
