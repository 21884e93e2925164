"""Built libraries as files, and from C."""

import functools
import json
import re
import resource
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

import tilewright

# The system's, where there is one, so that nothing comes from our environment.
CC = shutil.which("cc", path="/usr/bin") or "cc"
STRICT = ("-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror")
API = ("create", "create_with_driver", "destroy", "info", "last_error", "profile", "release", "run", "run_on")


def run(folder, *command):
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_the_example_program_agrees_with_onnxruntime(tune, root, tmp_path, run_onnxruntime):
    model = root / "examples/convnet.onnx"
    tune("build", model, "-o", "convnet.so", "--name", "convnet")
    run(tmp_path, CC, *STRICT, root / "examples/classify.c", "-I.", "./convnet.so", "-o", "classify")
    printed = [float(line.split()[-1]) for line in run(tmp_path, "env", "-i", "./classify").splitlines()]
    channel, y, x = np.ogrid[:3, :90, :90]
    image = ((x + y * channel) % 16 / 16).astype(np.float32)[None]
    np.testing.assert_allclose(printed, run_onnxruntime(model, {"image": image})["probabilities"][0], atol=1e-5)


def test_a_library_needs_only_old_c_libraries_and_exports_only_its_api(tune, small_model, tmp_path):
    tune("build", small_model, "-o", "m.so", "--name", "net")
    dynamic = run(tmp_path, "llvm-readelf", "--dynamic", "--version-info", "m.so")
    needed = {name for name in re.findall(r"Shared library: \[(.*)\]", dynamic) if not name.startswith("ld-linux")}
    assert needed == {"libc.so.6", "libm.so.6", "libpthread.so.0"}
    assert "PATH" not in dynamic
    assert max(int(minor) for minor in re.findall(r"GLIBC_2\.(\d+)", dynamic)) <= 17
    exported = run(tmp_path, "llvm-nm", "--dynamic", "--defined-only", "--just-symbol-name", "m.so").split()
    assert exported == [f"net_{name}" for name in API]


@pytest.mark.parametrize(("kind", "most_bytes"), [("so", 450_000), ("a", 1_200_000)])
def test_a_library_holds_only_the_routines_that_its_model_uses(tune, make_model, root, tmp_path, kind, most_bytes):
    declared = set(re.findall(r"^void (\w+)\(", (root / "src/runtime/routines/routines.h").read_text(), re.MULTILINE))

    def parts_of(model, *options):
        tune("build", model, "-o", f"m.{kind}", *options)
        symbols = run(tmp_path, "llvm-nm", "--demangle", f"m.{kind}")
        routines = set(re.findall(r"tilewright::routines::(\w+)\(", symbols)) & {*declared, "accelerate"}
        return routines, "tilewright::emulator::" in symbols

    assert parts_of(make_model("g (float[8] x) => (float[8] y) { y = Relu(x) }")) == (set(), False)
    assert (tmp_path / f"m.{kind}").stat().st_size < most_bytes
    two = "g (bool[8] x, int64 axis) => (int64[1,n] y) { places = NonZero(x) \n y = CumSum(places, axis) }"
    assert parts_of(make_model(two)) == ({"non_zero", "accumulate"}, False)
    product = make_model("g (float[8,64] x) => (float[8,64] y) { y = MatMul(x, w) }", {"w": np.eye(64, dtype="f")})
    assert parts_of(product, "--target", "gemmini4-fp32", "--host-speed", "0.0001") == ({"accelerate"}, True)


def test_the_tool_finds_its_files_whatever_it_is_called(tune, small_model, tmp_path):
    (tmp_path / "alias").symlink_to(tune.program)
    subprocess.run(["another name", "build", small_model, "-o", "m.so"], executable="./alias", cwd=tmp_path, check=True)
    assert (tmp_path / "m.so").exists()


@pytest.mark.parametrize("kind", ["so", "a"])
def test_two_models_in_one_c_program(tune, make_model, tmp_path, kind):
    first = "g (float[4,64] x) => (float[4,64] y) { twice = MatMul(x, w) \n y = Add(twice, x) }"
    second = (
        "g (float[n] x, string[m] words) => (float[n] y, string[m] same) { y = Mul(x, x) \n same = Identity(words) }"
    )
    weights = {"w": 2 * np.eye(64, dtype=np.float32)}
    tune("build", make_model(first, weights), "-o", f"first.{kind}", "--name", "first", "--no-graph-passes")
    tune("build", make_model(second), "-o", f"second.{kind}", "--name", "second")
    source = Path(__file__).with_name("c_api_user.c")
    run(tmp_path, CC, *STRICT, source, "-I.", f"./first.{kind}", f"./second.{kind}", "-lm", "-pthread", "-o", "user")
    run(tmp_path, "./user")


@pytest.mark.parametrize("kind", ["so", "a"])
def test_the_bytes_depend_on_neither_names_nor_folders_nor_cores(tune, small_model, tmp_path, kind):
    (tmp_path / "else where").mkdir()
    shutil.copy(small_model, tmp_path / "else where/copy.onnx")
    tune("build", small_model, "-o", f"a.{kind}", "--threads", 2)
    run(
        tmp_path / "else where", "taskset", "1", tune.program, "build", "copy.onnx", "-o", f"b.{kind}", "--threads", "2"
    )
    assert (tmp_path / f"a.{kind}").read_bytes() == (tmp_path / f"else where/b.{kind}").read_bytes()
    assert (tmp_path / "a.h").read_text() == (tmp_path / "else where/b.h").read_text()


def test_weights_are_shipped_once(tune, make_model):
    weight = np.random.default_rng(0).standard_normal((512, 512), np.float32)
    one = "g (float[8,512] x) => (float[8,512] y) { y = MatMul(x, a) }"
    three = "g (float[8,512] x) => (float[8,512] y) { p = MatMul(x, a) \n q = MatMul(p, b) \n y = MatMul(q, a) }"
    none = tune.json("build", make_model("g (float[8] x) => (float[8] y) { y = Relu(x) }"), "-o", "m.so")
    for graph, weights in ((one, {"a": weight}), (three, {"a": weight, "b": weight})):
        built = tune.json("build", make_model(graph, weights), "-o", "m.so")
        assert weight.nbytes <= built["library_bytes"] - none["library_bytes"] < 1.5 * weight.nbytes


def test_names_stay_text_in_the_header(tune, make_model, tmp_path):
    model = onnx.load(make_model("g (float[n] x) => (float[n] y) { y = Relu(x) }"))
    awkward = '*/ #error "é" ??/\n\\'
    model.graph.input[0].name = model.graph.node[0].input[0] = awkward
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "/* twmodel */"
    onnx.save(model, tmp_path / "model.onnx")
    tune("build", "model.onnx", "-o", "m.so")
    (tmp_path / "twice.c").write_text('#include "m.h"\n#include "m.h"\n')
    run(tmp_path, CC, *STRICT, "-fsyntax-only", "twice.c")
    assert tilewright.InferenceSession(tmp_path / "m.so").run(None, {awkward: [-1.0, 2.0]})[0].tolist() == [0, 2]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("-o", "missing/m.so"), "the folder 'missing' does not exist"),
        (("-o", "model.onnx"), "cannot be a .onnx file"),
        (("-o", "m.h"), "cannot be a .h file"),
        (("-o", "."), "this is a folder"),
        (("-o", "m.so", "--name", "my-net"), "'my-net' cannot start a C identifier"),
        (("-o", "m.so", "--name", "pthread"), "clash"),
        (("-o", "m.so", "--opt-shapes", "x:1x3x8x9"), "[1,3,8,9], but the model expects float32[batch,3,9,9]"),
        (("-o", "m.so", "--opt-shapes", "z:1"), "no input 'z'; it has 'x'"),
    ],
)
def test_refusals(tune, small_model, options, cause):
    assert cause in tune.refuses("build", small_model, *options)


def test_a_file_that_is_not_a_whole_library_is_never_loaded(tune, small_model, tmp_path):
    tune("build", small_model, "-o", "m.so")
    (tmp_path / "cut.so").write_bytes((tmp_path / "m.so").read_bytes()[:50000])
    for path, cause in ((tmp_path / "cut.so", "truncated"), (tune.program, "library that Tilewright built")):
        assert cause in tune.refuses("bench", path)
        with pytest.raises(tilewright.InputError, match=cause):
            tilewright.InferenceSession(path)


def test_a_build_for_another_cpu_gives_the_same_answers(tune, small_model, tmp_path, run_onnxruntime):
    x = np.random.default_rng(0).standard_normal((2, 3, 9, 9), np.float32)
    target = tune.json("target", "--target", "x86-64-v2")
    (tmp_path / "old.json").write_text(json.dumps(target))
    session = tilewright.InferenceSession(small_model, target=tmp_path / "old.json")
    assert session.get_modelmeta().target == target
    np.testing.assert_allclose(session.run(None, {"x": x})[0], run_onnxruntime(small_model, {"x": x})["y"], atol=1e-5)


def test_a_float_library_runs_on_a_cpu_without_its_targets_dot_products(tune, small_model, make_data_set, tmp_path):
    target = tune.json("target")
    lacking = {"avxvnni"} - set(target["features"]) or {"avx512vnni"} - set(target["features"])
    if not lacking or "avx2" not in target["features"]:
        pytest.skip("this CPU lacks no such feature")
    (tmp_path / "newer.json").write_text(json.dumps({**target, "features": sorted({*target["features"], *lacking})}))
    tune("build", small_model, "--target", "newer.json", "-o", "m.so")
    make_data_set(small_model, {"x": np.random.default_rng(0).standard_normal((2, 3, 9, 9), np.float32)})
    tune("verify", "m.so", "--test-data", ".")
    tune("verify", "m.so", "--test-data", ".", "--worker", f"'{tune.program}' worker")


def test_a_library_is_a_good_guest(tune, make_model, tmp_path):
    model = make_model("g (float[256,256] x) => (float[256,256] y) { square = Mul(x, x) \n y = Add(square, x) }")
    tune("build", model, "-o", "model.so", "--threads", 2)
    shutil.copy(tmp_path / "model.so", tmp_path / "other.so")
    run(tmp_path, CC, Path(__file__).with_name("guest.c"), "-I.", "-ldl", "-lm", "-o", "guest")
    result = subprocess.run(["./guest", "./model.so", "./other.so"], cwd=tmp_path, capture_output=True, timeout=300)
    assert (result.returncode, result.stdout, result.stderr) == (0, b"", b"")


@pytest.mark.parametrize("output", ["out.so", "out.a", "out.npz"])
def test_a_process_that_dies_while_it_writes_leaves_the_old_file_and_no_other(tune, make_model, tmp_path, output):
    """A limit on the size of files kills it, partway through its output."""
    model = make_model("g (float[100000] x) => (float[100000] y) { y = Relu(x) }")
    tune("build", model, "-o", "model.so")
    np.savez(tmp_path / "in.npz", x=np.ones(100000, np.float32))
    (tmp_path / output).write_text("old")
    before = set(tmp_path.iterdir())
    is_run = output.endswith("npz")
    command = ["run", "model.so", "--inputs", "in.npz", "--outputs"] if is_run else ["build", model, "-o"]
    limit = functools.partial(resource.setrlimit, resource.RLIMIT_FSIZE, (100000, 100000))
    assert tune(*command, output, preexec_fn=limit, status=None).returncode != 0
    assert set(tmp_path.iterdir()) == before
    assert (tmp_path / output).read_text() == "old"
