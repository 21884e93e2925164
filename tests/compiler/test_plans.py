"""Plans: what `--dump` shows of them, and builds that follow a log's rewrites."""

import json
import random
import re

import numpy as np
import onnx
import pytest

from frontend.random_graphs import generate
from frontend.random_nodes import GROWTHS

TWINS = """g (float[1,32,9,9] {x}) => (float[1,32,9,9] y) {{
    a = Conv(x, w0)
    {b} = Relu(a)
    c = Conv({b}, w1)
    d = Relu(c)
    e = Conv(d, w2)
    f = Relu(e)
    y = Conv(f, w3)
}}""".replace("Conv(x", "Conv({x}")
WEIGHTS = {f"w{k}": (32, 32, 1, 1) for k in range(4)}


def dumped_plan(tune, model, *options):
    """The rows of the two tables of plan.txt."""
    tune("build", model, "-o", "model.so", "--dump", "dump", *options)
    _, *tables = (tune.folder / "dump/plan.txt").read_text().split("\n\n")
    return [[re.split(r"  +", row) for row in table.splitlines()[1:]] for table in tables]


def log_with(tune, model, rewrites, edit=lambda choices: choices):
    """An export whose selection for the model has these rewrites."""
    if not (tune.folder / "first.db").exists():
        tune(model, "--trials", 0, "--time-budget", "1ms", "--db", "first.db")
    header, target, selection, *choices = map(json.loads, tune("db", "export", "--db", "first.db").stdout.splitlines())
    choices = edit(choices)
    selection["rewrites"] = [{"name": name, "site": site, "choice": choice} for name, site, choice in rewrites]
    lines = [header, target, selection | {"choices": len(choices)}, *choices]
    (tune.folder / "plan.jsonl").write_text("\n".join(map(json.dumps, lines)))
    return "--db", "plan.jsonl"


@pytest.fixture
def twins(make_model, make_data_set):
    model = make_model(TWINS.format(x="x", b="b"), WEIGHTS)
    make_data_set(model, {"x": np.random.default_rng(0).standard_normal((1, 32, 9, 9), np.float32)})
    return model


def test_a_dump_holds_every_level_and_changes_no_byte(tune, twins):
    kernels = tune.json("build", twins, "-o", "model.so")["kernel_count"]
    plain = (tune.folder / "model.so").read_bytes()
    dumped_plan(tune, twins)
    assert (tune.folder / "model.so").read_bytes() == plain
    dump = tune.folder / "dump"
    graphs = sorted(dump.glob("*.graph"))
    assert graphs[0].name == "00-import.graph"
    lines = {path.stem[3:]: path.read_text().count("\n") for path in graphs}
    assert lines["fuse-epilogue"] == lines["merge-equal-stages"] - 3
    for extension, text in (("loops", "for "), ("ll", "define "), ("s", "ret")):
        assert [text in path.read_text() for path in dump.glob(f"kernel*.{extension}")] == [True] * kernels
    assert "needs a folder" in tune.refuses("build", twins, "-o", "other.so", "--dump", twins)


def test_sites_depend_on_no_name_weight_or_opset(tune, twins, make_model):
    other = make_model(TWINS.format(x="image", b="h"), dict(reversed(WEIGHTS.items())), path="other.onnx", opset=13)
    sites = [[row[:3] for row in dumped_plan(tune, model)[0]] for model in (twins, other)]
    assert sites[0] == sites[1]
    assert len({site for name, site, _ in sites[0] if name == "fuse-epilogue"}) == 3


def test_one_of_two_equal_layers_can_differ(tune, twins):
    rewrites, tasks = dumped_plan(tune, twins)
    assert tasks[1][3] == tasks[2][3]
    site = tasks[1][1]

    fused = [row[1] for row in rewrites if row[0] == "fuse-epilogue"]
    unfused = log_with(tune, twins, [("fuse-epilogue", fused[1], "off")])
    after, new_tasks = dumped_plan(tune, twins, *unfused)
    assert [row[2] for row in after if row[0] == "fuse-epilogue"] == ["on", "off", "on"]
    assert new_tasks[0][3] == tasks[0][3]
    assert new_tasks[1][3] != tasks[1][3]
    tune("verify", twins, "--test-data", tune.folder, *unfused)

    relaid = log_with(tune, twins, [("layout", site, "plain")])
    assert [row[2] for row in dumped_plan(tune, twins, *relaid)[1]] == ["last1", "plain", "last1", "plain"]
    tune("verify", twins, "--test-data", tune.folder, *relaid)

    def with_own_schedule(choices):
        shared = next(choice for choice in choices if tasks[1][3].startswith(f"{choice['task']}/{choice['layouts']}/"))
        return [*choices, shared | {"site": site, "schedule": {"form": "direct", "decisions": {}}}]

    apart = log_with(tune, twins, [("own-schedule", site, "on")], with_own_schedule)
    schedules = [row[4] for row in dumped_plan(tune, twins, *apart)[1]]
    assert (schedules[1], schedules[2]) == ("direct", tasks[2][4])
    kernels = [tune.json("build", twins, "-o", "model.so", *log)["kernel_count"] for log in ([], apart)]
    assert kernels[1] == kernels[0] + 1
    tune("verify", twins, "--test-data", tune.folder, *apart)


@pytest.mark.parametrize("edit", [lambda choices: choices, lambda _: []], ids=["finished", "stopped"])
def test_tuning_continues_from_a_log_s_rewrites(tune, twins, edit):
    rewrites, tasks = dumped_plan(tune, twins)
    site = next(row[1] for row in rewrites if row[0] == "fuse-epilogue")
    log_with(tune, twins, [("fuse-epilogue", site, "off")], edit)
    planned = tune.json("inspect", twins, "--db", "plan.jsonl")["tasks"]
    assert {task["workload"] for task in planned} != {row[3] for row in tasks}
    tune("db", "import", "plan.jsonl")
    assert tune.json(twins, "--trials", len(planned))["failed_trials"] == 0
    tried = {f"{task['task']}/{task['layouts']}/" for task in tune.json("db", "list")["tasks"]}
    assert tried == {task["workload"] for task in planned}
    tune("verify", twins, "--test-data", tune.folder)


@pytest.mark.parametrize("seed", range(12))
def test_any_choice_of_rewrites_keeps_the_outputs(tune, seed):
    model, inputs, expected = generate(1000 + seed, GROWTHS)
    onnx.save(model, tune.folder / "model.onnx")
    np.savez(tune.folder / "in.npz", **inputs)
    sizes = ("--inputs", "in.npz")
    tune("model.onnx", "--trials", 0, "--time-budget", "1ms", "--db", "first.db", *sizes)
    rewrites, tasks = dumped_plan(tune, "model.onnx", *sizes)
    rng = random.Random(seed)
    flipped = [
        (name, site, {"on": "off", "off": "on"}[choice]) for name, site, choice, *_ in rewrites if rng.random() < 0.5
    ]
    layouts = [("layout", row[1], rng.choice(["plain", "blocked", "channels-last"])) for row in tasks]
    log = log_with(tune, "model.onnx", flipped + layouts)

    tune("run", "model.onnx", *sizes, *log, "--outputs", "out.npz")
    actual = np.load(tune.folder / "out.npz")
    for name, array in expected.items():
        scale = np.abs(array.astype(float)).max(initial=1)
        np.testing.assert_allclose(actual[name], array, rtol=1e-3, atol=1e-4 * scale, err_msg=f"{name}: {flipped}")
    made = {tuple(row[:3]) for row in dumped_plan(tune, "model.onnx", *sizes, *log)[0]}
    assert not made & {(name, site, {"on": "off", "off": "on"}[choice]) for name, site, choice in flipped}


BLOCKS = {
    "chain-tasks": (
        """g (float[n,40,h,w] x) => (y) { a = Conv(x, wide) b = Relu(a) c = Conv<group=48, pads=[1,1,1,1]>(b, window)
            d = Relu(c) e = Conv(d, narrow) y = Add(e, x) }""",
        {"wide": (48, 40, 1, 1), "window": (48, 1, 3, 3), "narrow": (40, 48, 1, 1)},
    ),
    "merge-siblings": (
        """g (float[n,40,h,w] x) => (y) { a = Conv(x, left, bias) b = Relu(a) c = Conv(x, right, other) d = Relu(c)
            e = Conv<pads=[1,1,1,1]>(d, window) y = Concat<axis=1>(b, e) }""",
        {"left": (16, 40, 1, 1), "bias": (16,), "right": (32, 40, 1, 1), "other": (32,), "window": (5, 32, 3, 3)},
    ),
}


@pytest.mark.parametrize("rewrite", BLOCKS)
def test_joined_layers_are_fewer_tasks_and_right_at_every_size(rewrite, tune, make_model, make_data_set):
    model = make_model(*BLOCKS[rewrite])
    for index, shape in enumerate([(1, 40, 57, 40), (2, 40, 1, 3), (3, 40, 130, 9)]):
        make_data_set(model, {"x": np.random.default_rng(0).standard_normal(shape, np.float32)}, index=index)
    rewrites, tasks = dumped_plan(tune, model)
    log = log_with(tune, model, [(name, site, "on") for name, site, *_ in rewrites if name == rewrite])
    assert len(dumped_plan(tune, model, *log)[1]) < len(tasks)
    tune("verify", model, "--test-data", tune.folder, *log)
