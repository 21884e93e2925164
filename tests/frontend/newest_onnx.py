"""The newest release of ONNX, which is installed apart because the environment's is older.

As a program, this writes that release's tests of single operators, which its wheel holds only as generators.
"""

import fcntl
import json
import os
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import onnx
from onnx import numpy_helper

RELEASE = "1.24.0"


def cached(name, fill):
    """A folder in the tool's cache. The first call on a machine fills it."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "tilewright", f"onnx-{RELEASE}")
    cache.mkdir(parents=True, exist_ok=True)
    with (cache / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (cache / name).exists():
            with tempfile.TemporaryDirectory(dir=cache) as scratch:
                fill(Path(scratch, name))
                Path(scratch, name).rename(cache / name)
    return cache / name


def install(folder):
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--only-binary", ":all:"]
    subprocess.run([*pip, "--target", folder, f"onnx=={RELEASE}"], check=True)


def run_with_newest_onnx(script, *arguments):
    paths = [cached("package", install), Path(__file__).parents[2] / "python"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, paths))}
    subprocess.run([sys.executable, script, *arguments], env=environment, check=True)


def node_tests():
    """Holds a folder for each case."""
    return cached("node-tests", lambda folder: run_with_newest_onnx(__file__, folder))


def as_message(value, declared):
    if isinstance(value, onnx.TensorProto):
        return value
    makers = {"sequence_type": numpy_helper.from_list, "optional_type": numpy_helper.from_optional}
    return makers.get(declared.type.WhichOneof("value"), numpy_helper.from_array)(value, declared.name)


def write_case(folder, model, data_sets):
    folder.mkdir(parents=True)
    onnx.save(model, folder / "model.onnx")
    for index, (inputs, outputs) in enumerate(data_sets):
        data = folder / f"test_data_set_{index}"
        data.mkdir()
        for role, values, declared in (("input", inputs, model.graph.input), ("output", outputs, model.graph.output)):
            for position, pair in enumerate(zip(values, declared, strict=False)):
                (data / f"{role}_{position}.pb").write_bytes(as_message(*pair).SerializeToString())


def write_node_tests(folder):
    from onnx.backend.test.case.node import collect_testcases

    assert onnx.__version__ == RELEASE
    warnings.simplefilter("ignore")  # Some cases overflow on purpose.
    for case in collect_testcases():
        assert len(case.data_sets) == 1
        write_case(folder / case.name, case.model, case.data_sets)
        (folder / case.name / "tolerance.json").write_text(json.dumps({"rtol": case.rtol, "atol": case.atol}))


if __name__ == "__main__":
    write_node_tests(Path(sys.argv[1]))
