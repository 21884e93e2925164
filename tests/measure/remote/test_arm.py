"""Builds for Arm, under qemu. It shows what they compute, and nothing about their speed."""

import json
import os
import re
import shlex
import subprocess
from pathlib import Path

import numpy as np
import pytest

from frontend.oracle_models import codes
from frontend.test_cases import CASES
from link.test_narrow_weights import FORMATS, INPUTS, build_narrow, twins

CORES = ["cortex-a53", "cortex-a55", "cortex-a72", "cortex-a76", "neoverse-n1"]


@pytest.mark.parametrize("core", CORES)
def test_a_worker_knows_its_core_and_the_preset_agrees(tune, arm_worker, core):
    announced, preset = tune.json("target", "--worker", arm_worker(core)), tune.json("target", "--target", core)
    for key in ("triple", "cpu", "features", "vector_bytes", "vector_registers"):
        assert announced[key] == preset[key]


@pytest.mark.parametrize("core", ["neoverse-v1", "neoverse-v2"])
def test_a_worker_detects_the_features_of_the_newest_presets(tune, arm_worker, core):
    # qemu has no V2, and its V1 lacks the real core's bf16. An N2 has the same features as both.
    announced = tune.json("target", "--worker", arm_worker("neoverse-n2"))
    assert announced["features"] == tune.json("target", "--target", core)["features"]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_case(tune, arm_worker, case):
    core = CORES[CASES.index(case) % len(CORES)]
    tune("build", case / "model.onnx", "--target", core, "-o", "model.so")
    tune("verify", "model.so", "--test-data", case, "--worker", arm_worker(core))


@pytest.mark.parametrize("kind", ["so", "a"])
def test_the_example_program(tune, tools, root, tmp_path, run_onnxruntime, kind):
    model, cross = root / "examples/convnet.onnx", tools.parent / "cross"
    tune("build", model, "--target", "cortex-a72", "-o", f"convnet.{kind}", "--name", "convnet", timeout=3600)
    compiler = [cross / "bin/aarch64-conda-linux-gnu-gcc", "-I.", "-o", "classify"]
    libraries = [f"./convnet.{kind}", "-lm", "-pthread"]
    subprocess.run([*compiler, root / "examples/classify.c", *libraries], cwd=tmp_path, check=True)
    qemu = [tools / "bin/qemu-execve-aarch64", "-cpu", "cortex-a72", "-L", cross / "aarch64-conda-linux-gnu/sysroot"]
    lines = subprocess.check_output([*qemu, "./classify"], cwd=tmp_path, text=True).splitlines()
    channel, y, x = np.ogrid[:3, :90, :90]
    expected = run_onnxruntime(model, {"image": ((x + y * channel) % 16 / 16).astype(np.float32)[None]})
    np.testing.assert_allclose([float(line.split()[-1]) for line in lines], expected["probabilities"][0], atol=1e-5)


@pytest.mark.parametrize(
    ("program", "tests"),
    [
        ("codegen_test", "*/EveryInstruction.*/aarch64_*"),
        ("schedules_test", "Arm/MatrixArithmetic.*"),
        ("schedules_test", "RandomTemplates.PackedProduct:*.AttentionInAWindow:*.Forest"),
        ("schedules_test", "RandomSchedules.Convolution:*.MatrixProduct:*.SumsLongEnoughForBlocks:*.Attention"),
    ],
    ids=["instructions", "arithmetics", "templates", "schedules"],
)
def test_kernels_match_their_plain_loops(tools, arm_worker, root, tune_program, tmp_path, program, tests):
    compiler = tools.parent / "cross/bin/aarch64-conda-linux-gnu-gcc"  # Fetched for `arm_worker`.
    subprocess.run([compiler, "-static", root / "tests/codegen/run_phase.c", "-o", tmp_path / "run_phase"], check=True)
    runner = shlex.join([f"{tools}/bin/qemu-execve-aarch64", "-cpu", "max", f"{tmp_path}/run_phase"])
    suite = [Path(tune_program).with_name(program), f"--gtest_filter={tests}"]
    result = subprocess.run(
        suite, env=os.environ | {"TILEWRIGHT_ARM_RUNNER": runner}, text=True, stdout=subprocess.PIPE
    )
    output = result.stdout
    assert result.returncode == 0, output
    assert "[       OK ]" in output
    assert "SKIPPED" not in output


@pytest.mark.parametrize("core", ["cortex-a53", "cortex-a76"])
def test_tuned_products_of_extreme_bytes_are_exact(tune, arm_worker, make_model, tmp_path, core):
    a, b = codes(np.uint8, 9, 80), codes(np.int8, 80, 37)
    a[0], a[1], b[:, 0], b[:, 1] = 255, 0, 127, -128
    model = make_model("g (uint8[9,80] a) => (int32[9,37] y) { y = MatMulInteger(a, b) }", {"b": b})
    worker = ["--worker", arm_worker(core)]
    assert tune.json(model, *worker, "--trials", 30, "--strategy", "random")["failed_trials"] == 0
    np.savez(tmp_path / "in.npz", a=a)
    tune("run", model, *worker, "--inputs", "in.npz", "--outputs", "out.npz")
    np.testing.assert_array_equal(np.load(tmp_path / "out.npz")["y"], a.astype(np.int64) @ b.astype(np.int64))


@pytest.mark.parametrize("name", ["float16", "uint8"])
def test_narrow_weights_are_unpacked_on_the_board(tune, arm_worker, make_model, make_data_set, run_onnxruntime, name):
    narrow, wide = twins(make_model, FORMATS[name])
    data = make_data_set(narrow, INPUTS, run_onnxruntime(wide, INPUTS))
    worker = arm_worker("cortex-a53")
    build_narrow(tune, narrow, "model.so", "--target", "cortex-a53")
    tune("verify", "model.so", "--test-data", data, "--worker", worker)


def test_a_tuning_run(tune, arm_worker, small_model, make_data_set):
    worker = ["--worker", arm_worker("cortex-a55")]
    result = tune.json(small_model, *worker, "--trials", 40, "-o", "model.so")
    assert (result["trials"], result["failed_trials"], result["raced"]) == (40, 0, True)
    data = make_data_set(small_model, {"x": np.random.default_rng(0).standard_normal((3, 3, 9, 9), np.float32)})
    tune("verify", "model.so", "--test-data", data, *worker)

    assert tune.json("inspect", "model.so")["target"]["cpu"] == "cortex-a55"
    assert "name such a machine with --worker" in tune.refuses("bench", "model.so")
    tune("verify", "model.so", "--test-data", data, "--worker", arm_worker("cortex-a53"))


def test_a_budget_is_kept(tune, arm_worker, make_model, run_onnxruntime, tmp_path):
    """What is fastest under qemu means nothing, but every arithmetic is built, run and measured."""
    model = make_model("g (float[24,128] x) => (float[24,48] y) { y = MatMul(x, w) }", {"w": (128, 48)})
    inputs = np.random.default_rng(0).standard_normal((5, 24, 128), np.float32)
    (tmp_path / "samples").mkdir()
    for number, x in enumerate(inputs[1:]):
        np.savez(tmp_path / f"samples/{number}.npz", x=x)
    np.savez(tmp_path / "in.npz", x=inputs[0])
    worker = ["--worker", arm_worker("neoverse-n2")]
    budget = ["--max-error", "2e-2", "--calibrate", "samples"]
    assert tune.json(model, *worker, *budget, "--trials", 10, "-o", "model.so", timeout=3600)["failed_trials"] == 0
    tune("run", "model.so", *worker, "--inputs", "in.npz", "--outputs", "out.npz")
    got, expected = np.load(tmp_path / "out.npz")["y"], run_onnxruntime(model, {"x": inputs[0]})["y"]
    assert np.linalg.norm(got - expected) / np.linalg.norm(expected) < 2e-2


def test_only_products_of_bytes_need_the_dot_product(tune, arm_worker, make_model):
    graph = "g (uint8[9,80] a) => (int32[9,37] y) { y = MatMulInteger(a, b) }"
    model = make_model(graph, {"b": codes(np.int8, 80, 37)})
    tune("build", model, "--target", "cortex-a55", "-o", "model.so", timeout=3600)
    assert "lacks dotprod" in tune.refuses("bench", "model.so", "--worker", arm_worker("cortex-a53"))


# A graph, and the shapes of its input and its weights. Rows, columns and channels leave 2 x 2 x 8 blocks part empty.
BYTE_LAYERS = {
    "gemm": ("(uint8[23,88] x) => (int32[23,37] y) { y = MatMulInteger(x, w) }", (23, 88), (88, 37)),
    "any rows": ("(uint8[n,72] x) => (int32[n,5] y) { y = MatMulInteger(x, w) }", (7, 72), (72, 5)),
    "padded": (
        "(uint8[1,23,7,9] x) => (int32[1,13,7,9] y) { y = ConvInteger<pads=[1,1,1,1]>(x, w) }",
        (1, 23, 7, 9),
        (13, 23, 3, 3),
    ),
    "grouped": (
        "(uint8[1,30,9,7] x) => (int32[1,26,4,3] y) { y = ConvInteger<group=2, strides=[2,2]>(x, w) }",
        (1, 30, 9, 7),
        (26, 15, 3, 3),
    ),
}


@pytest.mark.parametrize("layer", BYTE_LAYERS)
def test_smmla_is_the_default_with_i8mm_and_is_exact(tune, arm_worker, make_model, run_onnxruntime, tmp_path, layer):
    graph, shape, weight_shape = BYTE_LAYERS[layer]
    x, w = codes(np.uint8, *shape), codes(np.int8, *weight_shape)
    x.flat[: x.size // 3], w.flat[: w.size // 3] = 255, -128
    np.savez(tmp_path / "in.npz", x=x)
    # The oracle multiplies in float, which is exact here: its kernels for bytes saturate on some CPUs.
    in_floats = re.sub(r"\bu?int\d+", "float", graph).replace("Integer", "")
    twin = make_model(f"g {in_floats}", {"w": w.astype(np.float32)}, path="floats.onnx")
    expected = run_onnxruntime(twin, {"x": x.astype(np.float32)})["y"]

    model, worker = make_model(f"g {graph}", {"w": w}), ["--worker", arm_worker("neoverse-v1")]
    tune("build", model, "--target", "neoverse-v1", "-o", "model.so", timeout=3600)
    run = ["run", "model.so", "--inputs", "in.npz", "--outputs", "out.npz"]
    assert "lacks i8mm" in tune.refuses(*run, "--worker", arm_worker("cortex-a76"))
    tune(*run, *worker)
    np.testing.assert_array_equal(np.load(tmp_path / "out.npz")["y"], expected)
    # Each trial is compared with the default's output.
    assert tune.json(model, *worker, "--trials", 30, "--strategy", "random")["failed_trials"] == 0


def test_a_board_that_has_gained_a_feature_keeps_its_nightly_baseline(tune, arm_worker, small_model, tmp_path):
    worker = arm_worker("neoverse-v1")
    then = tune.json("target", "--worker", worker)
    then["features"] = ["dotprod", "neon"]  # As 0.1.0 described it.
    (tmp_path / "then.json").write_text(json.dumps(then))

    def night(target):
        keys = f'trials = 0\nrace_time = "1ms"\nworker = {json.dumps(worker)}\ntarget = "{target}"\n'
        (tmp_path / "suite.toml").write_text(f'{keys}[[model]]\npath = "model.onnx"\n')
        return tune.json("regress", "suite.toml", status=None, timeout=3600)["models"][0]

    first, second = night("then.json"), night("host")
    assert first["verdict"] == "new"
    assert (second["machine"], second["baseline_date"]) == (first["machine"], first["date"])
    tune("target", "--worker", worker, "-o", "now.json")
    tune("report", small_model, "--target", "now.json")
    assert "Nightly history" in (tmp_path / "report.html").read_text()


def test_a_board_beside_an_accelerator(tune, tools, root, arm_worker, tmp_path, run_onnxruntime):
    model, cross, worker = root / "examples/convnet.onnx", tools.parent / "cross", arm_worker("cortex-a53")
    channel, y, x = np.ogrid[:3, :90, :90]
    image = ((x + y * channel) % 16 / 16).astype(np.float32)[None]
    np.savez(tmp_path / "in.npz", image=image)
    options = (model, "--target", "edge16", "--host", "cortex-a53", "--threads", 1, "--calibrate", "in.npz")
    result = tune.json(*options, "--worker", worker, "--trials", 30, timeout=3600)
    assert (result["trials"], result["failed_trials"], result["host"]["trials"]) == (30, 0, 6)
    built = tune.json("build", *options, "--require-tuned", "-o", "convnet.so", "--name", "convnet")
    assert (built["host"]["target"]["cpu"], built["offloaded_mac_share"]) == ("cortex-a53", 1)

    compiler = [cross / "bin/aarch64-conda-linux-gnu-gcc", "-I.", "-o", "classify"]
    subprocess.run([*compiler, root / "examples/classify.c", "./convnet.so"], cwd=tmp_path, check=True)
    qemu = [tools / "bin/qemu-execve-aarch64", "-cpu", "cortex-a53", "-L", cross / "aarch64-conda-linux-gnu/sysroot"]
    lines = subprocess.check_output([*qemu, "./classify"], cwd=tmp_path, text=True).splitlines()
    on_board = [float(line.split()[-1]) for line in lines]
    np.testing.assert_allclose(on_board, run_onnxruntime(model, {"image": image})["probabilities"][0], atol=0.01)
    # The accelerator's bytes are the same beside any CPU.
    tune("run", model, "--target", "edge16", "--calibrate", "in.npz", "--inputs", "in.npz", "--outputs", "here.npz")
    np.testing.assert_allclose(on_board, np.load(tmp_path / "here.npz")["probabilities"][0], atol=1e-5)
    tune("verify", *options, "--worker", worker, "--inputs", "in.npz")
