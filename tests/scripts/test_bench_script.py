import subprocess
import sys

import numpy as np

from benchmarks import tables


def test_models_are_checked_raced_and_resumed(root, make_model, make_data_set, tmp_path):
    graph = "g (float[n,24] x) => (float[n,10] y) { y = MatMul(x, w) }"
    inputs = {"x": np.ones((5, 24), np.float32)}
    make_data_set(make_model(graph, {"w": (24, 10)}, path="right/model.onnx"), inputs)
    make_data_set(make_model(graph, {"w": (24, 10)}, path="wrong/model.onnx"), inputs, {"y": np.ones((5, 10), "f")})
    options = ["--trials", "4", "--threads", "1", "--rounds", "2", "--turn", "0.01", "--peer-python", sys.executable]
    options += ["--peer", "onnxruntime"]
    folders = [tmp_path / "wrong", tmp_path / "right", "--work", tmp_path / "work"]

    def bench():
        command = [sys.executable, "-m", "benchmarks.compare", *folders, *options]
        return subprocess.run(command, cwd=root, capture_output=True, text=True)

    first = bench()
    assert first.returncode == 1 and "wrong: untuned.so is wrong in 'y'" in first.stderr
    assert "| right |" in first.stdout and "| wrong |" not in first.stdout, first.stderr
    second = bench()
    assert "right: already measured" in second.stderr and second.stdout == first.stdout


def test_ratios_are_paired_by_round_and_averaged_geometrically():
    def result(ours, theirs):
        return {
            "latency_ms": {"untuned": ours, "onnxruntime": theirs},
            "rel_l2": {"untuned": 1e-6},
            "untuned_build_seconds": 1,
            "versions": {"onnxruntime": "1"},
            "profile": {"target": {"cpu": "any", "threads": 1}},
        }

    results = {"a": result([1, 5, 10], [8, 40, 80]), "b": result([2, 2, 2], [1, 1, 1])}
    summary = tables.summary(results, ["untuned"], ["onnxruntime"])
    assert "8.00x (8.00 to 8.00)" in summary and "0.50x" in summary and "**2.00x**" in summary


def test_each_model_is_judged_against_the_peer_that_is_faster_on_it():
    rounds = {"tuned": [1, 1, 1], "onnxruntime": [3, 3, 1], "openvino": [2, 2, 4]}
    assert tables.speedups({"latency_ms": rounds}, "tuned", ["onnxruntime", "openvino"]) == [2, 2, 4]
