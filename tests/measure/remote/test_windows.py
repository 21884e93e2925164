"""DLLs and the worker for Windows, under Wine."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import tilewright
from accelerator.test_drivers import STUBBORN_DRIVER, check_stubborn_driver
from frontend.decoders import Decoder
from frontend.test_cases import CASES
from link.test_libraries import API, STRICT, run
from link.test_narrow_weights import FORMATS, INPUTS, assert_same, twins

IMAGE = {"x": np.random.default_rng(0).standard_normal((3, 3, 9, 9), np.float32)}


def read_tensors(folder, role):
    tensors = (onnx.load_tensor(folder / f"{role}_{k}.pb") for k in range(len(list(folder.glob(f"{role}_*.pb")))))
    return {tensor.name: numpy_helper.to_array(tensor) for tensor in tensors}


def check_data_sets(tune, wine, case):
    tune("build", case / "model.onnx", "-o", "model.dll", timeout=3600)
    folders = sorted(case.glob("test_data_set_*"))
    results = wine.run_model(tune.folder / "model.dll", [read_tensors(folder, "input") for folder in folders])
    settings = case / "data.json"
    tolerance = {"rtol": 1e-3, "atol": 1e-4} | (json.loads(settings.read_text()) if settings.exists() else {})
    for folder, outputs in zip(folders, results, strict=True):
        for actual, expected in zip(outputs, read_tensors(folder, "output").values(), strict=True):
            if expected.dtype.kind == "f":
                np.testing.assert_allclose(actual, expected, tolerance["rtol"], tolerance["atol"], strict=True)
            else:
                np.testing.assert_array_equal(actual, expected, strict=True)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_case(tune, wine, run_onnxruntime, case):
    if all(output.type.HasField("tensor_type") for output in onnx.load(case / "model.onnx").graph.output):
        check_data_sets(tune, wine, case)
        return
    tune("build", case / "model.onnx", "-o", "model.dll")
    feed = read_tensors(case / "test_data_set_0", "input")
    (outputs,) = wine.run_model(tune.folder / "model.dll", [feed])
    for actual, expected in zip(outputs, run_onnxruntime(case / "model.onnx", feed).values(), strict=True):
        assert list(actual) == [pytest.approx(item, rel=1e-3, abs=1e-4) for item in expected]


@pytest.mark.nightly
@pytest.mark.parametrize("name", ["mobilenet_v2", "minilm_l6"])
def test_a_whole_network(tune, wine, root, tmp_path, name):
    run(tmp_path, sys.executable, root / "benchmarks/zoo/make.py", "zoo", name)
    check_data_sets(tune, wine, tmp_path / "zoo" / name)


@pytest.fixture
def assert_same_on_both(tune, wine, tmp_path):
    """The two systems' libraries have the same kernels, so only the runtime can make them differ."""

    def check(model, feed, *options):
        for name in ("m.so", "m.dll"):
            tune("build", model, "-o", name, *options, timeout=3600)
        (on_windows,) = wine.run_model(tmp_path / "m.dll", [feed])
        assert_same(on_windows, tilewright.InferenceSession(tmp_path / "m.so").run(None, feed))

    return check


def test_narrow_weights_are_unpacked(assert_same_on_both, make_model):
    assert_same_on_both(twins(make_model, FORMATS["float16"])[0], INPUTS)


def test_a_fleet_s_decoder(assert_same_on_both, tmp_path):
    decoder = Decoder(weights="int4")
    feed = decoder.step(0, 5) | decoder.empty_caches(8)
    assert_same_on_both(decoder.save(tmp_path / "model.onnx"), feed, "--target", "x86-64,x86-64-v3,host")


def test_an_accelerator_s_emulator(assert_same_on_both, make_model):
    product = make_model("g (float[8,64] x) => (float[8,64] y) { y = MatMul(x, w) }", {"w": (64, 64)})
    feed = {"x": np.random.default_rng(0).standard_normal((8, 64), np.float32)}
    assert_same_on_both(product, feed, "--target", "gemmini4-fp32", "--host-speed", "0.0001")


def test_text(assert_same_on_both, make_model):
    graph = """g (string[n] words, string[n] numbers, double[n] x)
        => (string[m] upper, double[n] read, string[n] written, bool[n] is_word) {
        upper = StringNormalizer<case_change_action="UPPER", stopwords=["ÉTÉ"]>(words)
        read = Cast<to=11>(numbers)
        written = Cast<to=8>(x)
        is_word = RegexFullMatch<pattern="[a-zà-ÿ]+">(words)
    }"""
    feed = {
        "words": np.array(["été", "naïve", "λόγος", ""], object),
        "numbers": np.array(["1.5", "-2e-300", "INF", "0.1"], object),
        "x": np.array([0.1, -1e100, np.inf, 3]),
    }
    assert_same_on_both(make_model(graph, opset=20), feed)


def test_functions_of_the_c_library_are_called_rightly(tune, wine, make_model, tmp_path):
    graph = "g (double[n] x, double[n] e) => (double[n] y) { p = Pow(x, e) \n y = Atan(p) }"
    tune("build", make_model(graph), "-o", "m.dll")
    x, e = np.random.default_rng(0).uniform(0.5, 2, (2, 1000))
    np.testing.assert_allclose(wine.run_model(tmp_path / "m.dll", [{"x": x, "e": e}])[0][0], np.arctan(x**e), 1e-14)


def test_a_c_program_links_with_the_import_library(tune, wine, tools, root, tmp_path, run_onnxruntime):
    model = root / "examples/convnet.onnx"
    tune("build", model, "-o", "convnet.dll", "--name", "convnet", timeout=3600)
    compiler = tools.parent / "cross-windows/bin/x86_64-w64-mingw32-gcc"
    run(tmp_path, compiler, *STRICT, root / "examples/classify.c", "-I.", "convnet.lib", "-o", "classify.exe")
    printed = [float(line.split()[-1]) for line in wine.run(tmp_path, "classify.exe").splitlines()]
    channel, y, x = np.ogrid[:3, :90, :90]
    expected = run_onnxruntime(model, {"image": ((x + y * channel) % 16 / 16).astype(np.float32)[None]})
    np.testing.assert_allclose(printed, expected["probabilities"][0], atol=1e-5)


def test_a_c_program_outlives_its_driver(tune, wine, tools, make_model, tmp_path):
    model = make_model("g (float[1,16,8,8] x) => (float[1,16,8,8] y) { y = Conv(x, w) }", {"w": (16, 16, 1, 1)})
    np.savez(tmp_path / "in.npz", x=np.ones((1, 16, 8, 8), np.float32))
    options = ("--target", "edge16", "--host-speed", 0.001, "--calibrate", "in.npz")
    tune("build", model, *options, "-o", "model.dll", timeout=3600)
    compiler = tools.parent / "cross-windows/bin/x86_64-w64-mingw32-gcc"
    run(tmp_path, compiler, *STRICT, STUBBORN_DRIVER, "-I.", "model.lib", "-o", "user.exe")
    check_stubborn_driver(wine.run(tmp_path, "user.exe"))


def test_only_the_system_s_dlls_are_imported_and_only_the_api_is_exported(tune, small_model, windows_worker, tmp_path):
    tune("build", small_model, "-o", "m.dll", "--name", "net")
    for binary in ("m.dll", windows_worker):
        imported = re.findall(r"^  Name: (.*)", run(tmp_path, "llvm-readobj", "--coff-imports", binary), re.MULTILINE)
        assert imported and all(re.fullmatch(r"kernel32\.dll|api-ms-win-.*", name.lower()) for name in imported)
    exported = re.findall(r"Name: (.*)", run(tmp_path, "llvm-readobj", "--coff-exports", "m.dll"))
    assert exported == [f"net_{name}" for name in API]


def test_the_bytes_depend_on_neither_the_folder_nor_the_time(tune, small_model, tmp_path):
    (tmp_path / "again").mkdir()
    for folder in (".", "again"):
        tune("build", small_model, "-o", f"{folder}/m.dll")
    for name in ("m.dll", "m.lib", "m.h"):
        assert (tmp_path / name).read_bytes() == (tmp_path / "again" / name).read_bytes()


def test_python_on_windows(tune, wine, small_model, tmp_path):
    tune("build", small_model, "-o", "modèle.dll", "--threads", 2)
    tune("build", small_model, "-o", "linux.so")
    (tmp_path / "cut.dll").write_bytes((tmp_path / "modèle.dll").read_bytes()[:50000])
    assert wine.python(tmp_path, Path(__file__).with_name("windows_user.py")).split() == ["done"]


def test_a_dll_is_described_here_and_runs_through_a_worker(tune, wine, windows_worker, small_model, make_data_set):
    tune("build", small_model, "-o", "m.dll")
    assert tune.json("inspect", "m.dll")["target"] == tune.json("target")
    assert "the library is for Windows, and cannot run here" in tune.refuses("bench", "m.dll")
    with pytest.raises(tilewright.InputError, match="this library is for Windows"):
        tilewright.InferenceSession(tune.folder / "m.dll")
    data = make_data_set(small_model, IMAGE)
    tune("verify", "m.dll", "--test-data", data, "--worker", wine.shell_command(windows_worker))
    (tune.folder / "cut.dll").write_bytes((tune.folder / "m.dll").read_bytes()[:50000])
    assert "not a whole DLL" in tune.refuses("inspect", "cut.dll")


def test_a_machine_is_the_same_target_under_both_systems(tune, wine, windows_worker):
    # Under Wine, a process never asks Linux for the tile registers.
    def without_tiles(target):
        return target | {"features": [name for name in target["features"] if not name.startswith("amx")]}

    announced = tune.json("target", "--worker", wine.shell_command(windows_worker))
    assert without_tiles(announced) == without_tiles(tune.json("target"))


def test_a_tuning_run_over_ssh(tune, wine, windows_worker, ssh, small_model, run_onnxruntime):
    worker = f"{ssh} {shlex.quote(wine.shell_command(windows_worker))}"
    result = tune.json(small_model, "--worker", worker, "--trials", 40, "-o", "m.dll")
    assert (result["trials"], result["failed_trials"], result["raced"]) == (40, 0, True)
    ((y,),) = wine.run_model(tune.folder / "m.dll", [IMAGE])
    np.testing.assert_allclose(y, run_onnxruntime(small_model, IMAGE)["y"], atol=1e-5)


def test_the_worker_survives_faulty_kernels(wine, windows_worker, tune_program):
    suite = [tune_program.with_name("measure_test"), "--gtest_filter=RunnerTest.Survives*:RunnerTest.Catches*"]
    variables = os.environ | {"TILEWRIGHT_TEST_WORKER": wine.shell_command(windows_worker)}
    result = subprocess.run(suite, env=variables, text=True, stdout=subprocess.PIPE)
    assert result.returncode == 0 and "OK ] RunnerTest.SurvivesACrash" in result.stdout, result.stdout


def test_refusals(tune, small_model):
    for command in (("build", small_model, "-o", "m.dll"), ("worker", "-o", "w.exe")):
        assert "built only for x86-64" in tune.refuses(*command, "--target", "cortex-a72")
