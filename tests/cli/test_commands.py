"""build, run, verify, bench and inspect, on small models."""

import json

import numpy as np
import onnx
import pytest
from onnx import numpy_helper


def images(batch):
    return {"x": np.random.default_rng(batch).standard_normal((batch, 3, 9, 9), dtype=np.float32)}


@pytest.fixture
def library(tune, small_model):
    tune("build", small_model, "-o", "model.so", env={})
    return small_model.with_suffix(".so")


def test_build_writes_a_library_and_a_header_but_no_log(tune, small_model, tmp_path):
    built = tune.json("build", small_model, "-o", "net.so", "--name", "classifier")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model.onnx", "net.h", "net.so"]
    assert "classifier_" in (tmp_path / "net.h").read_text()
    assert built["task_count"] > 0
    assert (built["tuned_task_count"], built["borrowed_task_count"]) == (0, 0)
    assert built["library_bytes"] == (tmp_path / "net.so").stat().st_size


def test_require_tuned_accepts_only_exact_records(tune, small_model, tmp_path):
    build = ["build", small_model, "-o", "net.so", "--require-tuned"]
    assert "does not cover the model" in tune(*build, "--threads", 1, status=1).stderr
    assert not (tmp_path / "net.so").exists()
    tune.covers(small_model, "--trials", 12, "--threads", 1)
    built = tune.json(*build, "--threads", 1)
    assert built["tuned_task_count"] == built["task_count"]
    assert tune.json(*build, "--threads", 3, status=1)["borrowed_task_count"] > 0


@pytest.mark.parametrize("options", [["model.so"], ["model.onnx"], ["model.onnx", "--no-graph-passes"]])
def test_run_matches_onnxruntime(tune, small_model, library, run_onnxruntime, tmp_path, options):
    np.savez(tmp_path / "in.npz", **images(3))
    listed = tune.json("run", *options, "--inputs", "in.npz", "--outputs", "out.npz")
    assert listed == {"outputs": [{"name": "y", "type": "float32", "shape": [3, 4]}]}
    expected = run_onnxruntime(small_model, images(3))["y"]
    np.testing.assert_allclose(np.load(tmp_path / "out.npz")["y"], expected, atol=1e-5)


def test_run_reads_and_writes_folders(tune, small_model, make_data_set, tmp_path):
    data = make_data_set(small_model, images(2))
    tune("run", small_model, "--inputs", data, "--outputs", "out")
    got, wanted = (numpy_helper.to_array(onnx.load_tensor(each / "output_0.pb")) for each in (tmp_path / "out", data))
    np.testing.assert_allclose(got, wanted, atol=1e-5)


def test_run_keeps_its_inputs(tune, library, tmp_path):
    np.savez(tmp_path / "in.npz", **images(1))
    assert "holds the inputs" in tune.refuses("run", library, "--inputs", "in.npz", "--outputs", "./in.npz")


def test_verify_checks_every_data_set(tune, small_model, library, make_data_set):
    make_data_set(small_model, images(1))
    make_data_set(small_model, images(2), {"y": np.zeros((2, 4), np.float32)}, index=2)
    make_data_set(small_model, images(3), index=10)
    report = tune.json("verify", library, "--test-data", ".", status=1)
    assert [(each["name"][14:], each["passed"]) for each in report["data_sets"]] == [
        ("0", True),
        ("2", False),
        ("10", True),
    ]
    assert tune("verify", library, "--test-data", "test_data_set_10").stdout.endswith("PASSED\n")
    assert "test_data_set_2 is skipped" in tune("verify", small_model, "--test-data", ".", "--dim", "batch=3").stderr
    assert "no data set" in tune.refuses("verify", small_model, "--test-data", ".", "--dim", "batch=9")


NAN, INF = np.nan, np.inf


@pytest.mark.parametrize(
    ("element", "actual", "expected", "options", "difference"),
    [
        ("float", [1, NAN, INF], [1.0005, NAN, INF], "", None),
        ("float", [1, 2, 3], [1, 2.5, 3], "", "1 of 3 elements differ; [1] is 2, expected 2.5"),
        ("float", [1, 2, 3], [1, 2.5, 3], "--atol 0.5", None),
        ("float", [1, 2, 3], [1, 2.5, 3], "--rtol 0.2", None),
        ("float", [0, 100], [0.01, 100], "--rel-l2 2e-4", None),
        ("float", [0, 100], [0.03, 100], "--rel-l2 2e-4", "relative L2"),
        ("float", [0, 100], [0.01, 100], "--rel-l2 2e-4 --atol 0", "[0] is 0"),
        ("float", [1, 0], [0, 0], "--rel-l2 1e9", "relative L2"),
        ("float", [NAN, 1], [1, 1], "--rel-l2 1e9", "is nan"),
        ("float", [-INF], [INF], "--rtol 1e9", "is -inf"),
        ("float", [1, 2], [1, 2, 3], "", "is float32[2], expected float32[3]"),
        ("int64", [2**60], [2**60 + 1], "--rel-l2 1", f"expected {2**60 + 1}"),
        ("int64", [5], [6], "--atol 1", None),
    ],
)
def test_tolerances(tune, make_model, make_data_set, element, actual, expected, options, difference):
    model = make_model(f"g ({element}[n] x) => ({element}[n] y) {{ y = Identity(x) }}")
    dtype = {"float": np.float32, "int64": np.int64}[element]
    make_data_set(model, {"x": np.array(actual, dtype)}, {"y": np.array(expected, dtype)})
    report = tune.json("verify", model, "--test-data", ".", *options.split(), status=1 if difference else 0)
    assert report["passed"] == (difference is None)
    assert difference is None or difference in report["data_sets"][0]["outputs"][0]["difference"]


def test_data_json_sets_the_default_tolerance(tune, make_model, make_data_set, tmp_path):
    model = make_model("g (float[1] x) => (float[1] y) { y = Neg(x) }")
    data = make_data_set(model, {"x": np.float32([1])}, {"y": np.float32([-1.1])})
    (tmp_path / "data.json").write_text(json.dumps({"rtol": 0.2}))
    tune("verify", model, "--test-data", ".")
    tune("verify", model, "--test-data", data)
    tune("verify", model, "--test-data", ".", "--rtol", 0.01, status=1)


def test_verify_against_the_interpreter(tune, small_model, library):
    report = tune.json("verify", small_model, "--per-node")
    assert report["passed"] and report["first_departure"] is None
    assert report["compared_tensor_count"] == 5
    assert "--test-data" in tune.refuses("verify", library)


def test_per_node_names_the_first_node_to_depart(tune, make_model):
    # With no tolerance, a long sum in float32 departs from one in double.
    graph = "g (float[8,999] x) => (float[8,8] y) { a = Abs(x) product = MatMul(a, w) y = Neg(product) }"
    model = make_model(graph, {"w": (999, 8)})
    departure = tune.json("verify", model, "--per-node", "--rtol", 0, "--atol", 0, status=1)["first_departure"]
    assert (departure["node"], departure["op_type"]) == ("make_product", "MatMul")


def test_bench_reports_latency_and_kernels(tune, library):
    report = tune.json("bench", library, "--runs", 20, "--profile", "--dim", "batch=2", "--threads", 1)
    latency = report["latency_ms"]
    assert 0 < latency["min"] <= latency["median"] <= latency["p90"] <= latency["p99"]
    assert (report["runs"], report["target"]["threads"]) == (20, 1)
    (conv,) = (kernel for kernel in report["kernels"] if kernel["node"] == "make_conv")
    assert conv["calls"] == 1 and conv["share_of_peak"] > 0 and conv["bound"] in ("fma", "memory")
    assert "no input of the library" in tune.refuses("bench", library, "--dim", "width=2")
    assert "cannot change a library" in tune.refuses("bench", library, "--target", "x86-64")


def test_inspect_shows_symbolic_sizes_and_tasks(tune, small_model, library):
    report = tune.json("inspect", small_model)
    assert report["inputs"] == [{"name": "x", "type": "float32[batch,3,9,9]"}]
    assert report["task_count"] == len(report["tasks"])
    assert {task["coverage"] for task in report["tasks"]} == {"default"}
    assert tune.json("inspect", small_model, "--no-graph-passes")["task_count"] > report["task_count"]
    assert tune.json("inspect", small_model, "--dim", "batch=6")["outputs"][0]["type"] == "float32[6,4]"
    assert tune.json("inspect", library)["inputs"] == report["inputs"]


def test_inspect_lists_every_unsupported_node(tune, make_model):
    model = make_model("g (float[2] x) => (float[2] y) { a = Foo(x) b = Foo(a) y = Bar(b) }")
    unsupported = tune.json("inspect", model, status=2)["unsupported"]
    assert {each["op_type"]: each["nodes"] for each in unsupported} == {"Foo": ["make_a", "make_b"], "Bar": ["make_y"]}


def test_names_cannot_drive_the_terminal(tune, make_model):
    path = make_model("g (float[2] x) => (float[2] y) { y = Neg(x) }")
    model = onnx.load(path)
    model.graph.input[0].name = model.graph.node[0].input[0] = name = 'a\x1b[2J\n"é'
    onnx.save(model, path)
    assert 'a\\x1b[2J\\x0a"é' in tune("inspect", path).stdout
    assert tune.json("inspect", path)["inputs"][0]["name"] == name


def test_the_example_is_right_and_is_what_its_script_makes(tune, root, make_data_set, tmp_path):
    from examples import make_convnet

    model = tmp_path / "convnet.onnx"
    model.symlink_to(root / "examples/convnet.onnx")
    assert onnx.load(model).graph.node == make_convnet.make_model().graph.node
    make_data_set(model, {"image": np.random.default_rng(0).random(make_convnet.IMAGE, dtype=np.float32)})
    tune("verify", model, "--test-data", ".", "--rel-l2", 1e-5)
