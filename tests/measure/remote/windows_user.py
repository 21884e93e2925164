"""Runs on Windows, in a folder with the libraries that test_python_on_windows builds."""

import ctypes
import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import tilewright

DLL = "modèle.dll"
x = np.random.default_rng(0).standard_normal((64, 3, 9, 9), np.float32)


def assert_fails(kind, cause, function, *arguments):
    try:
        function(*arguments)
    except kind as error:
        assert cause in str(error), error
    else:
        raise AssertionError(f"nothing said: {cause}")


def use_a_session():
    session = tilewright.InferenceSession(DLL, providers=["CPUExecutionProvider"])
    (expected,) = session.run(None, {"x": x})

    def call(rows):
        assert_fails(tilewright.InputError, f"[{rows},3,9,8]", session.run, None, {"x": x[:rows, :, :, :8]})
        # numpy.testing cannot be imported under Wine.
        assert np.allclose(session.run(None, {"x": x[:rows]})[0], expected[:rows], atol=1e-6)

    with ThreadPoolExecutor(4) as callers:
        list(callers.map(call, range(1, 65)))
    return expected


results = []
for _ in range(20):
    results.append(use_a_session())
    gc.collect()
    assert ctypes.WinDLL("kernel32").GetModuleHandleW(DLL) == 0
assert all(np.array_equal(result, results[0]) for result in results)
results.clear()  # Their library has gone.

assert_fails(tilewright.InputError, "this library is for Linux", tilewright.InferenceSession, "linux.so")
assert_fails(tilewright.InputError, "truncated", tilewright.InferenceSession, "cut.dll")
assert_fails(tilewright.Error, "compiler runs only on Linux", tilewright.InferenceSession, "model.onnx")
print("done")
