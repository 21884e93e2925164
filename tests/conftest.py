"""Fixtures for every test: the `tune` program, and small models to give it."""

import json
import os
import re
import subprocess
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Or ONNX Runtime reports its use. Subprocesses inherit it.

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper

ROOT = Path(__file__).resolve().parent.parent


class Tune:
    """Runs the program in one folder. Each call asserts the exit status, which is 0 unless `status` says otherwise."""

    program = Path(os.environ.get("TILEWRIGHT_TEST_TUNE", ROOT / "build/bin/tune"))

    def __init__(self, folder):
        self.folder = folder

    def __call__(self, *arguments, status=0, **options):
        options = {"cwd": self.folder, "timeout": 600, **options}
        command = [str(word) for word in (self.program, *arguments)]
        result = subprocess.run(command, capture_output=True, text=True, errors="replace", **options)
        assert status in (None, result.returncode), f"{command}: {result.returncode}\n{result.stdout}{result.stderr}"
        return result

    def json(self, *arguments, **options):
        return json.loads(self(*arguments, "--json", **options).stdout)

    def covers(self, model, *arguments):
        """Tunes into a new log whose builds use the trials. On a tiny model, noise can favour other layouts."""
        for _ in range(8):
            (self.folder / "tuning.db").unlink(missing_ok=True)
            result = self(model, *arguments, "--json")
            if "lost the last race" not in result.stderr:
                return json.loads(result.stdout)
        pytest.fail("the tuned layouts lost every time")

    def refuses(self, *arguments, **options):
        """Returns the message of a refusal, which must leave no file behind."""
        before = set(self.folder.rglob("*"))
        result = self(*arguments, status=2, **options)
        assert set(self.folder.rglob("*")) == before
        return result.stderr


@pytest.fixture(scope="session", autouse=True)
def own_build_cache(tmp_path_factory):
    """The user's is neither read nor filled."""
    os.environ["TILEWRIGHT_CACHE_DIR"] = str(tmp_path_factory.mktemp("builds"))
    os.environ.pop("TILEWRIGHT_CACHE_SIZE", None)


@pytest.fixture(scope="session")
def root():
    """The checkout."""
    return ROOT


@pytest.fixture(scope="session")
def tune_program():
    return Tune.program


@pytest.fixture
def plain_tune(tmp_path):
    """Never the sanitized program, which cannot run under qemu, and whose libraries have other bytes."""
    plain = Tune(tmp_path)
    plain.program = ROOT / "build/bin/tune"
    return plain


@pytest.fixture
def tune(tmp_path):
    """The program, run in the test's own folder."""
    return Tune(tmp_path)


@pytest.fixture
def make_model(tmp_path):
    """Saves a graph written in ONNX's text form. A weight is an array, or a shape to fill with seeded numbers."""

    def make(graph, weights=None, *, path="model.onnx", opset=17):
        model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : {opset}]>\n{graph}')
        rng = np.random.default_rng(1)
        for name, weight in (weights or {}).items():
            if isinstance(weight, tuple):
                weight = (rng.standard_normal(weight) / np.sqrt(np.prod(weight[1:]))).astype(np.float32)
            model.graph.initializer.append(numpy_helper.from_array(weight, name))
        for node in model.graph.node:
            node.name = node.name or f"make_{node.output[0]}"
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        onnx.save(model, tmp_path / path)
        return tmp_path / path

    return make


@pytest.fixture
def small_model(make_model):
    """Three layers, from `x` of [batch,3,9,9] to `y` of [batch,4]."""
    graph = """g (float[batch,3,9,9] x) => (float[batch,4] y) {
        conv = Conv<pads=[1,1,1,1]>(x, w, b)
        relu = Relu(conv)
        pooled = GlobalAveragePool(relu)
        flat = Flatten(pooled)
        y = MatMul(flat, m)
    }"""
    return make_model(graph, {"w": (5, 3, 3, 3), "b": (5,), "m": (5, 4)})


@pytest.fixture(scope="session")
def run_onnxruntime():
    """The oracle: a model's outputs by name, from ONNX Runtime with its optimisations off."""

    def run(model, inputs):
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(str(model), options)
        return dict(zip((output.name for output in session.get_outputs()), session.run(None, inputs), strict=True))

    return run


@pytest.fixture
def make_data_set(run_onnxruntime):
    """Writes test_data_set_INDEX beside a model. The outputs are ONNX Runtime's unless they are given."""

    def make(model, inputs, outputs=None, *, index=0):
        folder = model.parent / f"test_data_set_{index}"
        folder.mkdir(exist_ok=True)
        for role, tensors in (("input", inputs), ("output", outputs or run_onnxruntime(model, inputs))):
            for position, (name, array) in enumerate(tensors.items()):
                onnx.save_tensor(numpy_helper.from_array(array, name), folder / f"{role}_{position}.pb")
        return folder

    return make


@pytest.fixture
def add_trade(tune, model):
    """Logs a trade that gives every layer of the test module's `model` one arithmetic. It also leaves float32.so."""
    tune(model, "--trials", 0, "--db", "keys.db")
    header, target, selection, *_ = map(json.loads, tune("db", "export", "--db", "keys.db").stdout.splitlines())
    tune("build", model, "-o", "float32.so", "--dump", "dump")
    sites = re.findall(r"^t\d+ +([0-9a-f]{16}) ", (tune.folder / "dump/plan.txt").read_text(), re.MULTILINE)
    times = {"float32_nanoseconds": 1000, "nanoseconds": 500}
    trade = {key: selection[key] for key in ("model", "target", "structure", "sizes", "date", "tool", "generator")}
    trade |= {"kind": "trade", "weights": tune.json("inspect", "float32.so")["model_hash"], "max_error": 1e-2}
    trade |= {"metric": "rel-l2", "error": 0, "samples": 8, "layers": len(sites), "curve": [], **times}
    layer = {"kind": "layer", "label": "MatMul", "node": "", "multiply_adds": 2**22, "rel_l2": 1e-4, **times}

    def add(arithmetic="int16", first_layer=None, **changes):
        layers = [{**layer, "site": site, "arithmetic": arithmetic} for site in sites]
        lines = [header, target, trade | changes, layers[0] | (first_layer or {}), *layers[1:]]
        (tune.folder / "trade.jsonl").write_text("\n".join(map(json.dumps, lines)))
        tune("db", "import", "trade.jsonl")

    return add
