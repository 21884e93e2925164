import json
import math
import subprocess
import sys

import numpy as np
import pytest

from benchmarks import compare, engine, tables
from benchmarks.zoo import make

QUICK = ["--trials", "4", "--threads", "1", "--rounds", "2", "--turn", "0.01", "--peer", "onnxruntime"]
PRODUCT = "g (float[n,24] x) => (float[n,10] y) { y = MatMul(x, w) }"


@pytest.fixture
def bench(root, tmp_path):
    def run(*arguments):
        options = [*QUICK, "--peer-python", sys.executable, "--work", tmp_path / "work"]
        command = [sys.executable, "-m", "benchmarks.compare", *arguments, *options]
        return subprocess.run(command, cwd=root, capture_output=True, text=True)

    return run


@pytest.fixture
def right(make_model, make_data_set):
    model = make_model(PRODUCT, {"w": (24, 10)}, path="right/model.onnx")
    make_data_set(model, {"x": np.ones((5, 24), np.float32)})
    return model.parent


def rows_under(heading, report):
    titles, *rows = tables.table_under(heading, report)
    return [dict(zip(titles, row, strict=True)) for row in rows]


def test_models_are_checked_raced_and_resumed(bench, right, make_model, make_data_set):
    wrong = make_model(PRODUCT, {"w": (24, 10)}, path="wrong/model.onnx")
    make_data_set(wrong, {"x": np.ones((5, 24), np.float32)}, {"y": np.ones((5, 10), "f")})
    first = bench(wrong.parent, right)
    assert first.returncode == 1 and "wrong: untuned.so is wrong in 'y'" in first.stderr
    assert "| right |" in first.stdout and "| wrong |" not in first.stdout, first.stderr
    second = bench(wrong.parent, right)
    assert "right: already measured" in second.stderr and second.stdout == first.stdout


def test_a_tuning_from_elsewhere_is_adopted(bench, right, tune, tmp_path):
    work = tmp_path / "work/right/threads1-trials4"
    work.mkdir(parents=True)
    options = ["--input-shapes", "x:5x24", "--threads", 1, "--db", work / "tuning.db"]
    tuning = tune.json(right / "model.onnx", "--trials", 3, *options)
    (work / "tuning.json").write_text(json.dumps(tuning | {"seconds": 77}))
    assert rows_under("Float32", bench(right).stdout)[0]["Tuning"] == "3 trials, 77 s"


def test_budgets_join_the_race_and_each_tuning_is_kept(bench, right):
    make.add_seeded_samples(right, lambda seed: {"x": np.random.default_rng(seed).standard_normal((5, 24), "f")})
    first = bench(right, "--max-error", "0.01:0")
    (row, _) = rows_under("Budget 1e-2", first.stdout)
    assert float(row["Under the budget"].split()[-1]) < 1.25e-2 and row["Further tuning"].startswith("0 trials")

    second = bench(right, "--max-error", "1e-2:0", "--max-error", "5e-2:2")
    assert [row["Budget"] for row in rows_under("Budgets", second.stdout)] == ["1e-2", "5e-2"]
    assert [line.split(";")[0] for line in second.stderr.splitlines() if ": tuning" in line] == [
        "right: tuning --max-error 5e-2"
    ]


def test_each_number_of_threads_gets_a_race_of_its_own(root, right):
    make.add_seeded_samples(right, lambda seed: {"x": np.random.default_rng(seed).standard_normal((5, 24), "f")})
    command = [
        sys.executable,
        "-m",
        "benchmarks.threads",
        right,
        "--threads",
        "1",
        "3",
        "--peer-python",
        sys.executable,
    ]
    titles, *rows = tables.last_table(subprocess.check_output(command, cwd=root, text=True))
    assert [row[titles.index("Threads")] for row in rows] == ["1", "3"]
    assert all(float(row[titles.index("Under the budget")].split()[-1]) < 1.25e-2 for row in rows)


def test_a_budget_needs_samples_and_a_number(bench, right):
    assert "does not hold calibration/ and unseen/" in bench(right, "--max-error", "1e-2").stderr
    for text in ("0", "nan", "small", "1e-2:-1", "1e-2:many"):
        assert f"'{text}' is not a positive number" in bench(right, "--max-error", text).stderr


def test_the_zoo_adds_samples_that_tuning_and_judging_do_not_share(right):
    def draw(seed):
        return {"x": np.full((5, 24), seed, np.float32)}

    make.add_seeded_samples(right, draw)
    seen = {np.load(path)["x"][0, 0] for path in right.glob("calibration/*.npz")}
    unseen = {inputs["x"][0, 0] for inputs, _ in compare.read_data_sets(right / "model.onnx", right.glob("unseen/*"))}
    assert (len(seen), len(unseen), seen & unseen) == (16, 8, set())


def test_an_engine_s_error_is_that_of_its_worst_float_output_on_its_worst_input():
    expected = [np.array([3.0, 4.0]), np.array([1, 2])]

    def error(*outputs):
        data_sets = [({"y": np.array(y)}, expected) for y in outputs]
        return engine.worst_error(lambda inputs: [inputs["y"], np.array([7, 7])], data_sets)

    assert error([3, 4]) == 0
    assert error([3, 4.5], [2, 4], [3, 4]) == pytest.approx(0.2)
    assert error([3, 4], [math.nan, 4]) == error([3, 4, 0]) == math.inf


def test_ratios_are_paired_by_round_and_averaged_geometrically():
    def result(ours, theirs):
        return {
            "latency_ms": {"untuned": ours, "onnxruntime": theirs},
            "untuned_build_seconds": 1,
            "engines": {"untuned": {"rel_l2": 1.23e-6}, "onnxruntime": {"version": "1", "rel_l2": 0}},
            "profiles": {"untuned": {"target": {"cpu": "any", "threads": 1}}},
        }

    results = {"a": result([1, 5, 10], [8, 40, 80]), "b": result([2, 2, 2], [1, 1, 1])}
    summary = tables.summary(results, ["untuned"], ["onnxruntime"])
    assert "8.00x (8.00 to 8.00)" in summary and "0.50x" in summary and "**2.00x**" in summary
    assert "| 40 ms, 0 | 5 ms, 1.2e-6 |" in summary


def test_a_budget_is_compared_with_float32_and_with_openvino_as_it_comes():
    def result(ours, error):
        return {
            "latency_ms": {"tuned": [8, 8], "openvino-default": [4, 4], "1e-2": [ours, ours]},
            "engines": {"tuned": {"rel_l2": 1e-6}, "openvino-default": {"rel_l2": 0.04}, "1e-2": {"rel_l2": error}},
            "tunings": {"1e-2": {"trials": 5, "seconds": 2, "arithmetic": {"float32": 0.25, "int16": 0.75, "int8": 0}}},
        }

    results = {"a": result(1, 0.005), "b": result(4, 0.012)}
    *_, row, means = tables.last_table(tables.under_budget(results, "1e-2"))
    assert row[-3:] == ["1.20", "75% int16, 25% float32", "5 trials, 2 s"]
    assert [cell for cell in means if cell] == ["**Geometric mean**", "**4.00x**", "**2.00x**"]
    overview = tables.last_table(tables.all_budgets(results, ["1e-2"]))
    assert overview[1] == ["1e-2", "**4.00x**", "2.00x", "**2.00x**", "1.00x", "1.2e-2", "5"]


def test_each_model_is_judged_against_the_peer_that_is_faster_on_it():
    rounds = {"tuned": [1, 1, 1], "onnxruntime": [3, 3, 1], "openvino": [2, 2, 4]}
    assert tables.speedups({"latency_ms": rounds}, "tuned", ["onnxruntime", "openvino"]) == [2, 2, 4]
