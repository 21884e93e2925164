"""Which record serves each task, shown on the committed log of the example. project/retune.sh makes that log again."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

PROJECT = Path(__file__).parent / "project"
LOG = PROJECT / "convnet.jsonl"
PRODUCTION = PROJECT / "prod.json"


@pytest.fixture
def model(root):
    return onnx.load(root / "examples/convnet.onnx")


@pytest.fixture
def lines():
    return [json.loads(line) for line in LOG.read_text().splitlines()]


@pytest.fixture
def arguments(tmp_path, model, lines):
    """Saves the model and the log as the test has left them. Keywords change the target."""

    def save(**changes):
        onnx.save(model, tmp_path / "model.onnx")
        (tmp_path / "log.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
        (tmp_path / "target.json").write_text(json.dumps(json.loads(PRODUCTION.read_text()) | changes))
        return ["model.onnx", "--db", "log.jsonl", "--target", "target.json"]

    return save


@pytest.fixture
def explain(tune, arguments):
    return lambda **changes: tune.json("db", "explain", *arguments(**changes))["tasks"]


def column(tasks, key):
    return [task[key] for task in tasks]


def of_kind(lines, *kinds):
    return [line for line in lines if line.get("kind") in kinds]


def drop_selection(lines):
    lines[:] = [lines[0], *of_kind(lines, "target", "record")]


def retrain(model):
    rng = np.random.default_rng(5)
    for weight in model.graph.initializer:
        weight.CopyFrom(numpy_helper.from_array(rng.normal(0, 0.1, weight.dims).astype(np.float32), weight.name))


def rename(model):
    graph = model.graph
    for named in (graph, *graph.node, *graph.initializer, *graph.input, *graph.output):
        named.name = f"/v2/{named.name[::-1]}"
    for names in (names for node in graph.node for names in (node.input, node.output)):
        names[:] = [f"/v2/{name[::-1]}" for name in names]


def export_at(opset):
    return lambda model: setattr(model.opset_import[0], "version", opset)


def initialise(model):
    """As before training, with biases of zero."""
    for bias in (weight for weight in model.graph.initializer if weight.name.endswith(".bias")):
        bias.CopyFrom(numpy_helper.from_array(np.zeros(bias.dims, np.float32), bias.name))


def resize(model, side):
    for dim in model.graph.input[0].type.tensor_type.shape.dim[2:]:
        dim.dim_value = side


@pytest.mark.parametrize("change", [retrain, initialise, rename, export_at(11), export_at(22)], ids=range(5))
def test_the_log_goes_on_matching(explain, model, change):
    before = explain()
    change(model)
    after = explain()
    assert set(column(after, "coverage")) == {"tuned"}
    assert column(after, "schedule") == column(before, "schedule")


def test_the_log_outlives_its_code_generator(explain, lines):
    before = explain()
    for line in of_kind(lines, "record", "selection"):
        line["generator"] = 0
    assert explain() == before


def test_after_a_change_to_one_layer_the_others_stay_tuned(explain, model):
    next(node for node in model.graph.node if node.name == "dilated.relu").op_type = "Sigmoid"
    (changed,) = (task for task in explain() if task["coverage"] != "tuned")
    assert "Sigmoid" in changed["label"]
    assert changed["coverage"] == "borrowed" and "borrowed from Conv+Relu 1x35x" in changed["reason"]


@pytest.mark.parametrize("has_selection", [True, False])
@pytest.mark.parametrize(("change", "said"), [({"threads": 4}, "1 thread"), ({"cpu": "haswell"}, "x86-64-v3")])
def test_a_like_machine_borrows_and_says_so(tune, explain, arguments, lines, has_selection, change, said):
    if not has_selection:
        drop_selection(lines)
    own, borrowed = explain(), explain(**change)
    assert column(borrowed, "schedule") == column(own, "schedule")
    assert all(task["coverage"] == "borrowed" and said in task["reason"] for task in borrowed)
    refused = tune("build", *arguments(**change), "-o", "model.so", "--require-tuned", status=1)
    assert f"0 tuned, {len(own)} borrowed" in refused.stderr
    assert not (tune.folder / "model.so").exists()


def test_the_nearest_machine_lends(explain, lines):
    drop_selection(lines)
    (target,), records = of_kind(lines, "target"), of_kind(lines, "record")
    for key, change in enumerate([{"threads": 16}, {"threads": 12, "cpu": "haswell"}]):
        lines.append({**target, "key": str(key), "description": target["description"] | change})
        lines += [{**record, "target": str(key)} for record in records]
    for threads, lender in ((2, "1 thread"), (12, "16 threads")):
        assert all(reason.endswith(lender) for reason in column(explain(threads=threads), "reason"))


def test_a_close_shape_borrows_and_is_right_and_a_far_one_does_not(tune, explain, arguments, model):
    resize(model, 98)
    convolutions = [task for task in explain() if task["label"].startswith("Conv")]
    assert column(convolutions, "coverage").count("borrowed") > len(convolutions) / 2
    assert "has only a near match" in tune("build", *arguments(), "-o", "model.so").stderr
    tune("verify", *arguments())

    resize(model, 2000)
    convolutions = [task for task in explain() if task["label"].startswith("Conv")]
    assert all(task["coverage"] == "default" and "close shape" in task["reason"] for task in convolutions)


@pytest.mark.parametrize("policy", ["blocked", "plain"])
def test_a_build_takes_the_layouts_in_which_it_can_borrow(explain, lines, policy):
    (selection,) = of_kind(lines, "selection")
    selection["layout_policy"] = policy
    workloads = column(explain(), "workload")
    layouts = dict(workload.split("/")[:2] for workload in workloads)
    drop_selection(lines)
    for record in of_kind(lines, "record"):
        record |= {"layouts": layouts[record["task"]], "schedule": {"form": "direct", "decisions": {}}}
    borrowed = explain(threads=2)
    assert column(borrowed, "workload") == workloads
    assert set(column(borrowed, "coverage")) == {"borrowed"}


def test_an_illegal_record_gives_way_to_the_next(explain, lines):
    drop_selection(lines)
    (target,), records = of_kind(lines, "target"), of_kind(lines, "record")
    before = explain()
    lines.append({**target, "key": "wide", "description": target["description"] | {"threads": 2}})
    lines += [{**record, "target": "wide", "schedule": {"form": "unheard of", "decisions": {}}} for record in records]
    after = explain(threads=2)
    assert set(column(after, "coverage")) == {"borrowed"}
    assert column(after, "schedule") == column(before, "schedule")


def test_a_log_of_unlike_targets_stops_a_build_that_names_no_target(tune, arguments, lines):
    (target,) = of_kind(lines, "target")
    target["description"] |= {"cpu": "nehalem", "features": ["sse4.2"], "vector_bytes": 16}
    lines.append({**target, "key": "old", "description": target["description"] | {"cpu": "westmere"}})
    lines.append({**of_kind(lines, "record")[0], "target": "old"})
    untargeted = arguments()[:3]
    message = tune.refuses("build", *untargeted, "-o", "model.so")
    assert "\n  nehalem" in message and "\n  westmere" in message and "--target" in message
    assert all("only unlike targets" in task["reason"] for task in tune.json("db", "explain", *untargeted)["tasks"])
    built = tune.json("build", *untargeted, "-o", "model.so", "--target", "host")
    assert built["tuned_task_count"] == built["borrowed_task_count"] == 0


def test_a_database_and_its_export_lend_the_same_among_equally_near_records(tune, arguments, lines):
    records = of_kind(lines, "record")
    lines[:] = [lines[0], *of_kind(lines, "target")]
    for number in np.random.default_rng(0).permutation(100):
        lines += [{**record, "task": f"{number}.{record['task']}", "label": f"copy {number}"} for record in records]
    options = arguments()
    tune("db", "import", "log.jsonl")
    tune("db", "export", "-o", "sorted.jsonl")
    answers = [
        tune.json("db", "explain", *(db if word == "log.jsonl" else word for word in options))
        for db in ("log.jsonl", "tuning.db", "sorted.jsonl")
    ]
    assert answers[0]["borrowed_task_count"] > 0
    assert answers[0] == answers[1] == answers[2]
