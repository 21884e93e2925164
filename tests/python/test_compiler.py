"""`tilewright.tune` and `tilewright.build`, against the command, and the search for the compiler."""

import shutil
import signal
import subprocess
import sys

import onnx
import pytest

import tilewright


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def layout(json):
    return {key: layout(value) for key, value in json.items()} if isinstance(json, dict) else type(json)


def test_results_are_the_commands(tune, small_model, tmp_path, capsys):
    options = {"threads": 1, "input_shapes": {"x": (2, 3, 9, 9)}, "name": "net"}
    flags = ["--threads", 1, "--input-shapes", "x:2x3x9x9", "--name", "net"]
    with pytest.raises(tilewright.Error, match="does not cover the model"):
        tilewright.build(small_model, "built.so", require_tuned=True, **options)
    tuned = tilewright.tune(small_model, "tuned.so", trials=8, time_budget="1h30m", **options)
    assert tuned["trials"] == 8
    assert "8/8 trials" in capsys.readouterr().err
    built = tilewright.build(small_model, "built.so", quiet=True, **options)
    assert built["tuned_task_count"] > 0
    assert (tmp_path / "built.so").read_bytes() == (tmp_path / "tuned.so").read_bytes()
    assert built == tune.json("build", small_model, "-o", "built.so", *flags)
    assert (tmp_path / "built.so").read_bytes() == (tmp_path / "tuned.so").read_bytes()
    assert layout(tuned) == layout(tune.json(small_model, "--trials", 0, "-o", "tuned.so", *flags))
    assert tilewright.tune(small_model, trials=0, time_budget=60, quiet=True, **options)["trials"] == 0
    assert capsys.readouterr().err == ""


def test_no_file_of_the_users_is_replaced(small_model, tmp_path):
    onnx.save(onnx.load(small_model), small_model, save_as_external_data=True, location="w.bin", size_threshold=0)
    (tmp_path / "mine.h").write_text("int mine;")
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    for output, cause in (("mine.so", "a header that Tilewright did not generate"), ("w.bin", "weights")):
        for call in (tilewright.build, tilewright.tune):
            with pytest.raises(tilewright.InputError, match=cause):
                call(small_model, output)
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


@pytest.mark.parametrize(
    "call", ["tune(sys.argv[1], trials=10**6)", "build(sys.argv[1], 'm.so')", "InferenceSession(sys.argv[1])"]
)
def test_ctrl_c_stops_the_compiler_and_leaves_it_usable(start_python, make_model, small_model, tmp_path, call):
    layers = "\n".join(f"t{k + 1} = MatMul(t{k}, w{k})" for k in range(300))
    weights = {f"w{k}": (8 + k, 9 + k) for k in range(300)}
    slow = make_model(f"g (float[n,8] t0) => (float[n,308] t300) {{ {layers} }}", weights, path="slow.onnx")
    script = f"""
import signal, sys, threading, tilewright
signal.signal(signal.SIGINT, signal.default_int_handler)
tilewright.set_default_logger_severity(1)
try:
    tilewright.{call}
except KeyboardInterrupt:
    print([thread.join(1) or thread.is_alive() for thread in threading.enumerate()[1:]].count(True))
print(tilewright.InferenceSession(sys.argv[2]).get_outputs()[0].name)
"""
    child = start_python(script, slow, small_model, TILEWRIGHT_CACHE_DIR=tmp_path / "cache")
    assert "n=" in child.stderr.readline()  # The note on the size that it assumes.
    child.send_signal(signal.SIGINT)
    assert child.communicate(timeout=120)[0] == "0\ny\n"
    assert not (tmp_path / "m.so").exists()
    assert len(list(tmp_path.glob("cache/*.so"))) == 1


def test_a_process_that_cannot_load_the_compiler_still_compiles(start_python, small_model, tmp_path):
    """As one with an older libstdc++. Here, an empty library has taken the name of one that the compiler needs."""
    subprocess.run(["cc", "-shared", "-Wl,-soname,libsqlite3.so.0", "-xc", "/dev/null", "-o", "other.so"], check=True)
    script = """
import ctypes, numpy, tilewright
ctypes.CDLL("./other.so")
print(tilewright.tune("model.onnx", "m.so", trials=2)["trials"])
sessions = [tilewright.InferenceSession(name) for name in ("model.onnx", "m.so")]
print(numpy.array_equal(*(each.run(None, {"x": numpy.ones((1, 3, 9, 9), "f")}) for each in sessions)))
try:
    tilewright.build("model.onnx", "m.so", dim={"k": 1})
except tilewright.InputError as error:
    print(str(error).split(":")[0], "libtilewright" in open("/proc/self/maps").read())
"""
    printed, said = start_python(script, TILEWRIGHT_CACHE_DIR=tmp_path / "cache").communicate()
    assert printed == "2\nTrue\ndim False\n", said
    assert len(list(tmp_path.glob("cache/*.so"))) == 1


def test_the_compiler_is_found_wherever_it_is_installed(start_python, root, small_model, tmp_path):
    package = shutil.copytree(root / "python/tilewright", tmp_path / "site/tilewright")
    tilewright.build(small_model, "m.so", quiet=True)
    for name, program in (("other", sys.executable), ("ours", root / "build/bin/tune")):
        (tmp_path / name).mkdir()
        (tmp_path / name / "tune").symlink_to(program)

    def printed(script, **variables):
        variables = {"PYTHONPATH": package.parent, "PATH": tmp_path / "other", "TILEWRIGHT_TUNE": None} | variables
        return "".join(start_python(f"import tilewright; print({script})", **variables).communicate()).strip()

    assert "name='y'" in printed("tilewright.InferenceSession('m.so').get_outputs()")
    opening = "tilewright.InferenceSession('model.onnx')"
    assert "only tilewright-runtime is installed\nfix: open a library" in printed(opening)
    assert "not at /nowhere/tune\nfix: unset" in printed(opening, TILEWRIGHT_TUNE="/nowhere/tune")
    prefix, build = "tilewright._installation.prefix()", str((root / "build").resolve())
    assert printed(prefix, PATH=f"{tmp_path}/other:{tmp_path}/ours") == build
    for program in ("build/bin/tune", "scripts/tune"):
        assert printed(prefix, TILEWRIGHT_TUNE=root / program) == build
    (package / "_tool").symlink_to(build)
    assert printed(prefix) == str(package / "_tool")
