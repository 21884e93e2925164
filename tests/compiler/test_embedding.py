"""The compiler inside other programs: the examples, and Python as a host that uses the C interface."""

import ctypes
import os
import re
import shutil
import signal
from pathlib import Path

import numpy as np
import onnx
import pytest

OK, CHECK_FAILED, BAD_INPUT, INTERRUPTED = 0, 1, 2, 130
ON_TRIAL = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_int64, ctypes.c_double)
VISIT = ctypes.CFUNCTYPE(None, ctypes.c_void_p, *[ctypes.c_char_p] * 4)


class Options(ctypes.Structure):
    """As a program that was compiled against a header with fewer fields would pass them."""

    _fields_ = [("size", ctypes.c_size_t), ("log", ctypes.c_char_p), ("target", ctypes.c_char_p)]
    _fields_ += [("threads", ctypes.c_int), ("input_shapes", ctypes.c_char_p)]


class AllOptions(ctypes.Structure):
    _fields_ = [*Options._fields_, *((name, ctypes.c_char_p) for name in ("dims", "opt_shapes", "inputs"))]
    _fields_ += [("freeze_initializers", ctypes.c_int), ("exact", ctypes.c_int)]
    _fields_ += [(name, ctypes.c_char_p) for name in ("workers", "calibrate", "scales")]
    _fields_ += [("seed", ctypes.c_uint64), ("on_note", ctypes.c_void_p), ("context", ctypes.c_void_p)]
    _fields_ += [("max_error", ctypes.c_double), ("metric", ctypes.c_char_p), ("metric_command", ctypes.c_char_p)]


class TuneOptions(ctypes.Structure):
    _fields_ = [("size", ctypes.c_size_t), ("trials", ctypes.c_int64), ("seconds", ctypes.c_double)]
    _fields_ += [("on_trial", ON_TRIAL)]


class BuildOptions(ctypes.Structure):
    _fields_ = [("size", ctypes.c_size_t), ("name", ctypes.c_char_p), ("dump", ctypes.c_char_p)]
    _fields_ += [("require_tuned", ctypes.c_int), ("padding", ctypes.c_int), ("from_the_future", ctypes.c_int64)]


def sized(structure, **fields):
    return ctypes.byref(structure(ctypes.sizeof(structure), **fields))


@pytest.fixture
def api(root, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    library = ctypes.CDLL(root / "build/lib/libtilewright.so")
    library.tilewright_compiler_last_error.restype = ctypes.c_char_p
    compilers = []

    class Api:
        def __getattr__(self, name):
            return getattr(library, f"tilewright_compiler_{name}")

        def of(self, model, **options):
            compilers.append(ctypes.c_void_p())
            data = model.read_bytes()
            opened = self.open_bytes(
                data, ctypes.c_size_t(len(data)), None, sized(Options, **options), ctypes.byref(compilers[-1])
            )
            assert opened == OK, self.last_error()
            return compilers[-1]

    yield Api()
    for compiler in compilers:
        library.tilewright_compiler_close(compiler)


def test_the_examples_tune_and_build_through_the_installed_library(root, shell, tune, run_onnxruntime):
    shutil.copytree(root / "examples/embedding", tune.folder / "source")
    model = shutil.copy(root / "examples/convnet.onnx", tune.folder)
    shell(
        "cmake -S source -B build -G Ninja -DCMAKE_C_FLAGS='-Wall -Wextra -Werror' && cmake --build build", tune.folder
    )
    assert re.search(
        r"^20 trials: .* nanoseconds", shell("build/tune_cpp convnet.onnx 20 log.db cpp.so", tune.folder), re.M
    )
    assert re.search(r"^20 trials: .* nanoseconds", shell("build/tune_c 20 c.so < convnet.onnx", tune.folder), re.M)
    assert "not an ONNX model" in shell("build/tune_c 20 bad.so < source/tune.c", tune.folder, status=2)

    image = np.random.default_rng(0).random(
        [d.dim_value for d in onnx.load(model).graph.input[0].type.tensor_type.shape.dim], np.float32
    )
    np.savez(tune.folder / "in.npz", image=image)
    for library in ("cpp.so", "c.so"):
        tune("run", library, "--inputs", "in.npz", "--outputs", "out.npz")
        for name, expected in run_onnxruntime(model, {"image": image}).items():
            np.testing.assert_allclose(np.load(tune.folder / "out.npz")[name], expected, rtol=1e-3, atol=1e-5)
    tune("build", model, "--db", "log.db", "-o", "command.so")
    assert (tune.folder / "command.so").read_bytes() == (tune.folder / "cpp.so").read_bytes()


def test_a_host_can_stop_tuning_and_keeps_its_own_state(api, tune, small_model, capfd):
    def state():
        handlers = re.findall(r"^Sig(?:Ign|Cgt):.*", Path("/proc/self/status").read_text(), re.M)
        return (
            handlers,
            signal.pthread_sigmask(signal.SIG_BLOCK, []),
            os.sched_getaffinity(0),
            len(list(Path("/proc/self/fd").iterdir())),
        )

    before = state()
    compiler = ctypes.c_void_p()
    assert api.open(bytes(small_model), sized(Options, log=b"log.db"), ctypes.byref(compiler)) == OK
    stop_at_five = ON_TRIAL(lambda _, trials, __: trials == 5)
    assert api.tune(compiler, sized(TuneOptions, trials=50, on_trial=stop_at_five), None) == INTERRUPTED
    assert tune.json("db", "list", "--db", "log.db")["record_count"] == 5
    assert api.verify(compiler, None) == OK
    api.close(compiler)
    assert state() == before
    assert capfd.readouterr() == ("", "")


def test_errors_come_back_in_the_interface_s_own_words(api, small_model, tune):
    compiler = api.of(small_model, input_shapes=b"z:1x3x9x9")
    assert api.build(compiler, b"model.so", None) == BAD_INPUT
    assert api.last_error().startswith(b"input_shapes: the model has no input named 'z'")
    assert "--input-shapes: the model has no" in tune.refuses(
        "build", small_model, "-o", "m.so", "--input-shapes", "z:1"
    )

    compiler = api.of(small_model)
    assert api.build(compiler, b"model.so", sized(BuildOptions, require_tuned=1)) == CHECK_FAILED
    assert api.build(compiler, b"model.so", sized(BuildOptions, from_the_future=1)) == BAD_INPUT
    assert api.build(compiler, b"model.so", ctypes.byref(BuildOptions())) == BAD_INPUT
    assert api.build(compiler, None, None) == api.build(None, b"model.so", None) == BAD_INPUT
    assert api.build(api.of(small_model, threads=-1), b"model.so", None) == BAD_INPUT
    assert not (tune.folder / "model.so").exists()
    assert api.build(compiler, b"model.so", sized(BuildOptions)) == OK


def test_a_host_tunes_under_a_budget_as_the_command_does(api, small_model, tune):
    compiler = ctypes.c_void_p()

    def open_with(**options):
        return api.open(bytes(small_model), sized(AllOptions, log=b"tuning.db", **options), ctypes.byref(compiler))

    assert open_with(max_error=float("nan")) == open_with(metric=b"top1") == BAD_INPUT
    assert open_with(max_error=1, metric=b"top1", metric_command=b"true") == BAD_INPUT
    (tune.folder / "samples").mkdir()
    for k in range(4):
        np.save(tune.folder / f"samples/{k}.npy", np.random.default_rng(k).random((1, 3, 9, 9), np.float32))
    assert open_with(max_error=1e-3, metric=b"cosine", calibrate=b"samples") == OK
    assert api.build(compiler, b"host.so", None) == BAD_INPUT
    assert api.tune(compiler, sized(TuneOptions, trials=2), None) == OK
    assert api.build(compiler, b"host.so", None) == api.verify(compiler, None) == OK
    api.close(compiler)
    tune("build", small_model, "--max-error", 1e-3, "--metric", "cosine", "-o", "command.so")
    assert (tune.folder / "command.so").read_bytes() == (tune.folder / "host.so").read_bytes()


def test_each_node_says_whether_it_is_supported(api, make_model):
    model = make_model(
        "g (float[4] x) => (float[4] y) <float[4] a, float[4] b> { a = Relu(x) \n b = Mystery(a) \n y = Exp(b) }"
    )
    seen = []
    assert (
        api.nodes(api.of(model), VISIT(lambda _, name, op_type, __, reason: seen.append((op_type, reason))), None) == OK
    )
    assert [(op_type, reason is None) for op_type, reason in seen] == [
        (b"Relu", True),
        (b"Mystery", False),
        (b"Exp", True),
    ]
