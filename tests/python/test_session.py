import gc
import os
import resource
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest

import tilewright
from tilewright import _tensors


def image(batch, seed=0):
    return np.random.default_rng(seed).standard_normal((batch, 3, 9, 9), np.float32)


@pytest.fixture
def session(small_model):
    return tilewright.InferenceSession(small_model, threads=2)


def test_it_describes_and_runs_a_model_as_onnxruntime_does(make_model):
    path = make_model(
        "g (float[n,?] x, int64[2] k) => (float[n,?] y, int64[2] j) { y = Relu(x) \n j = Neg(k) }",
        {"k": np.array([1, 2])},
    )
    model = onnx.load(path)
    onnx.helper.set_model_props(model, {"labels": "cat,dog"})
    onnx.save(model, path)
    ours, theirs = tilewright.InferenceSession(path), onnxruntime.InferenceSession(path)
    for listing in ("get_inputs", "get_overridable_initializers", "get_outputs"):
        described = [[(arg.name, arg.type, arg.shape) for arg in getattr(s, listing)()] for s in (ours, theirs)]
        assert described[0] == described[1]
    assert ours.get_modelmeta().custom_metadata_map == {"labels": "cat,dog"}
    x = np.array([[-1, 2]], np.float32)
    for names, feed in (
        (None, {"x": x}),
        (["j", "y"], {"k": np.array([5, 6]), "x": x}),
        (["j"], {"x": x[:0]}),
        ([], {"x": x}),
    ):
        for actual, expected in zip(ours.run(names, feed), theirs.run(names, feed), strict=True):
            np.testing.assert_array_equal(actual, expected, strict=True)


def test_dense_inputs_are_not_copied_and_others_give_the_same_result(session):
    x = image(2)
    inputs = (_tensors.Input * 1)()
    _tensors.set_input(inputs, 0, "x", {"x": 1}, x, [])
    assert inputs[0].data == x.ctypes.data
    unaligned = np.frombuffer(b"\0" + x.tobytes(), np.float32, offset=1).reshape(x.shape)
    for same in (np.asfortranarray(x), x.astype(">f4"), x.repeat(2, 0)[::2], unaligned, x.tolist()):
        np.testing.assert_array_equal(session.run(None, {"x": same}), session.run(None, {"x": x}))


@pytest.mark.parametrize(
    ("onnx_type", "values"),
    [
        ("string", np.array([["", "é\0x"], ["a", "a"]], object)),
        ("string", np.array([[f"{k}ß" * (k % 5) for k in range(300)]], object)),
        ("string", np.array([["", ""]], object)),
        ("string", np.empty((0, 3), object)),
        ("bool", np.array([[True, False]])),
        ("float16", np.array([[1.5, -2]], np.float16)),
        ("uint64", np.array([[2**64 - 1, 0]], np.uint64)),
        ("bfloat16", np.array([[1.5, -2]], ml_dtypes.bfloat16)),
        ("int4", np.array([[-8, 7]], ml_dtypes.int4)),
    ],
)
def test_element_types_make_the_round_trip(make_model, onnx_type, values):
    model = make_model(f"g ({onnx_type}[a,b] x) => ({onnx_type}[b,a] y) {{ y = Transpose(x) }}", opset=21)
    (result,) = tilewright.InferenceSession(model).run(None, {"x": values})
    assert result.dtype == values.dtype
    assert result.tolist() == values.T.tolist()


def test_bad_inputs_are_named_and_leave_the_session_usable(session):
    expected = session.run(None, {"x": image(1)})
    for names, feed, cause in (
        (None, {}, r"input 'x' is missing"),
        (None, {"z": image(1)}, r"no input 'z'; it has 'x'"),
        (None, {"x": image(1).astype(float)}, r"is float64, but the model expects float32"),
        (None, {"x": image(1)[:, :2]}, r"is float32\[1,2,9,9\], but the model expects float32\[batch=1,3,9,9\]"),
        (["z"], {"x": image(1)}, r"no output 'z'; it has 'y'"),
    ):
        with pytest.raises(tilewright.InputError, match=cause):
            session.run(names, feed)
        np.testing.assert_array_equal(session.run(None, {"x": image(1)}), expected)


def in_child(job):
    if (child := os.fork()) == 0:
        is_right = False
        try:
            is_right = job()
        finally:
            os._exit(0 if is_right else 1)
    return os.waitpid(child, 0)[1] == 0


def test_a_failed_allocation_leaves_the_session_usable(make_model):
    graph = "g (float[n,1] a, float[1,m] b) => (float[n,m] y) { y = Add(a, b) }"
    session = tilewright.InferenceSession(make_model(graph), threads=1)

    def run(size):
        return session.run(None, {"a": np.ones((size, 1), np.float32), "b": np.ones((1, size), np.float32)})[0]

    def job():
        resource.setrlimit(resource.RLIMIT_AS, (1 << 38, 1 << 38))
        with pytest.raises(MemoryError, match="cannot allocate 1000000000000 bytes for output 'y'"):
            run(500_000)
        return run(2).tolist() == [[2, 2], [2, 2]]

    assert in_child(job)


def test_a_large_output_reuses_the_pages_of_a_released_one(make_model, root):
    model = make_model("g (float[1024,1] a, float[1,2048] b) => (float[1024,2048] y) { y = Add(a, b) }")
    # In a process of its own, because what malloc does depends on all that it did before.
    script = """
import resource, sys, numpy, tilewright
session = tilewright.InferenceSession(sys.argv[1], threads=1)
inputs = {"a": numpy.ones((1024, 1), "f"), "b": numpy.ones((1, 2048), "f")}
for _ in range(5):
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    assert session.run(None, inputs)[0].ctypes.data % 64 == 0
print(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before)
"""
    assert int(subprocess.check_output([sys.executable, "-c", script, model], cwd=root / "python")) < 100


def test_a_session_works_after_a_fork(session):
    expected = session.run(None, {"x": image(5)})
    assert in_child(lambda: np.array_equal(session.run(None, {"x": image(5)}), expected))


def test_threads_may_share_a_session(session):
    inputs = [{"x": image(1 + seed % 7, seed)} for seed in range(200)]
    expected = [session.run(None, feed)[0] for feed in inputs]
    with ThreadPoolExecutor(4) as pool:
        for (actual,), wanted in zip(pool.map(session.run, [None] * len(inputs), inputs), expected, strict=True):
            np.testing.assert_array_equal(actual, wanted)


def test_results_outlive_their_session_and_then_all_is_given_back(small_model, tmp_path):
    tilewright.build(small_model, tmp_path / "unloaded.so")
    gc.collect()
    threads = len(list(Path("/proc/self/task").iterdir()))
    session = tilewright.InferenceSession(tmp_path / "unloaded.so", threads=3)
    (result,) = session.run(None, {"x": image(1)})
    copy = result.copy()
    session.run(None, {"x": image(1, seed=1)})
    assert "unloaded.so" in Path("/proc/self/maps").read_text()
    del session
    np.testing.assert_array_equal(result, copy)
    assert "unloaded.so" not in Path("/proc/self/maps").read_text()
    assert len(list(Path("/proc/self/task").iterdir())) <= threads


def test_a_library_may_be_overwritten_while_its_results_live(make_model, root, tmp_path):
    for operator in ("Relu", "Neg"):
        graph = f"g (float[9000] x) => (float[9000] y) {{ y = {operator}(x) }}"
        tilewright.build(make_model(graph), tmp_path / f"{operator}.so")
    script = """
import shutil, numpy, tilewright
results = []
for operator in ("Relu", "Neg", "Relu"):
    shutil.copyfile(f"{operator}.so", "m.so")
    results += tilewright.InferenceSession("m.so").run(None, {"x": numpy.full(9000, 3, "f")})
print(*(result.mean() for result in results))
del results
"""
    environment = {**os.environ, "PYTHONPATH": str(root / "python")}
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=environment) == b"3.0 -3.0 3.0\n"


def test_workers_stay_in_a_mask_that_is_set_later(make_model):
    cores = sorted(os.sched_getaffinity(0))
    if len(cores) < 2:
        pytest.skip("there is one core")
    graph = "g (float[256,256] x) => (float[256,256] y) { y = MatMul(x, x) }"
    library = make_model(graph).with_suffix(".so")
    tilewright.build(library.with_suffix(".onnx"), library, threads=2)

    def job():
        session = tilewright.InferenceSession(library, threads=2)
        threads = [int(task.name) for task in Path("/proc/self/task").iterdir()]
        for mask in [cores, cores[:1], cores[1:2], cores[:1], cores, cores[1:2], cores, cores[:1]] * 3:
            for thread in threads:
                os.sched_setaffinity(thread, mask)
            session.run(None, {"x": np.ones((256, 256), np.float32)})
            assert all(os.sched_getaffinity(thread) <= set(mask) for thread in threads)
        return len(threads) > 1

    assert in_child(job)


def test_a_noexec_folder_is_named_as_the_cause(tune, small_model, root, tmp_path):
    tilewright.build(small_model, tmp_path / "m.so")
    (tmp_path / "strict").mkdir()
    script = 'mount -t tmpfs -o noexec none strict && cp m.so strict && exec "$@"'

    def with_noexec(*command):
        line = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh", *command]
        environment = {**os.environ, "PYTHONPATH": str(root / "python")}
        return subprocess.run(line, cwd=tmp_path, env=environment, capture_output=True, text=True)

    if with_noexec("true").returncode != 0:
        pytest.skip("this user cannot mount a folder")
    opening = [sys.executable, "-c", "import sys, tilewright; tilewright.InferenceSession(sys.argv[1])"]
    assert "mounted noexec\nfix: copy it" in with_noexec(*opening, "strict/m.so").stderr
    assert "mounted noexec\nfix: copy it" in with_noexec(tune.program, "bench", "strict/m.so").stderr


def test_a_rebuilt_library_is_loaded_afresh(make_model, tmp_path):
    sessions = []
    for operator in ("Relu", "Neg"):
        tilewright.build(make_model(f"g (float x) => (float y) {{ y = {operator}(x) }}"), tmp_path / "m.so")
        sessions.append(tilewright.InferenceSession(tmp_path / "m.so"))
    assert [session.run(None, {"x": 3.0})[0].tolist() for session in sessions] == [3, -3]


def test_every_statement_of_the_version_agrees(tune, root):
    assert tune("--version").stdout.split() == ["tilewright", tilewright.__version__]
    assert f'version: "{tilewright.__version__}"' in (root / "packaging/recipe.yaml").read_text()


def test_a_repeated_call_follows_its_inputs_and_leaves_earlier_results_alone(make_model):
    graph = (
        "g (float[n] x, int64[1] k) => (float[1] picked, int64[1,?] found) { picked = Gather(x, k) found = NonZero(x) }"
    )
    session = tilewright.InferenceSession(make_model(graph))
    rng = np.random.default_rng(3)
    # The same shapes for a while, then results that shrink and grow, other inputs' shapes, and strided inputs.
    rows = [rng.random(4, np.float32) + 1 for _ in range(4)] + [np.float32([0, 2, 0, 0])] * 4
    rows += [rng.random(12, np.float32)[::step] + 1 for step in (3, 3, 3, 2, 2, 2)]
    for names in (["picked"], None):
        results = [session.run(names, {"k": np.int64([1]), "x": x}) for x in rows]
        for x, (picked, *found) in zip(rows, results, strict=True):
            assert picked.tolist() == [x[1]]
            assert [one.tolist() for one in found] == ([] if names else [[x.nonzero()[0].tolist()]])


def test_a_repeated_call_still_reports_bad_input(make_model):
    session = tilewright.InferenceSession(make_model("g (float[3] x, int64[1] k) => (float[1] y) { y = Gather(x, k) }"))
    good = {"x": np.float32([1, 2, 3]), "k": np.int64([2])}
    for bad, message in [({"x": np.float64([1, 2, 3])}, "is float64"), ({"k": np.int64([3])}, "out of range")]:
        assert [session.run(None, good)[0].tolist() for _ in range(4)] == [[3]] * 4
        with pytest.raises(tilewright.InputError, match=message):
            session.run(None, good | bad)
