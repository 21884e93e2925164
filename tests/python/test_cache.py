"""The build cache as Python's users meet it. tests/compiler/cache_test.cpp has damage, eviction and the key."""

import shutil
import stat
import subprocess

import numpy as np
import onnx
import pytest

import tilewright

# Only a build imports the model, and an import notes the size that it assumes.
OPEN = """
import numpy, tilewright
tilewright.set_default_logger_severity(1)
print(tilewright.InferenceSession("model.onnx").run(None, {"x": numpy.ones(1, "f")})[0])
"""
BUILT = "n=1"


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TILEWRIGHT_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def model(make_model):
    return make_model("g (float[n] x) => (float[n] y) { y = Mul(x, w) }", {"w": np.float32([2])})


def said_by(child):
    printed, said = child.communicate(timeout=120)
    assert printed == "[2.]\n", said
    return said


def test_processes_that_open_one_model_build_it_once(start_python, model, cache):
    children = [start_python(OPEN) for _ in range(4)]
    assert sum(BUILT in said_by(child) for child in children) == 1
    assert said_by(start_python(OPEN)) == ""
    assert len(list(cache.glob("*.so"))) == 1


def test_a_killed_build_holds_nobody_up(start_python, model, cache):
    stopping = OPEN.replace("import numpy,", "import os, sys; sys.stderr.write = lambda _: os._exit(9)\nimport numpy,")
    child = start_python(stopping)
    child.communicate(timeout=120)
    assert child.returncode == 9
    assert BUILT in said_by(start_python(OPEN))


def test_new_weights_and_a_new_log_get_a_new_build(model, cache, tmp_path):
    onnx.save(onnx.load(model), model, save_as_external_data=True, location="w.bin", size_threshold=0)
    sessions = [tilewright.InferenceSession(model)]
    np.float32([5]).tofile(tmp_path / "w.bin")
    sessions.append(tilewright.InferenceSession(model))
    assert [session.run(None, {"x": [1]})[0].tolist() for session in sessions] == [[2], [5]]
    for _ in range(2):
        tilewright.tune(model, trials=1, quiet=True)
        for _ in range(2):
            tilewright.InferenceSession(model)
    assert len(list(cache.glob("*.so"))) == 4


def test_a_copy_of_the_tool_shares_builds_until_it_differs(start_python, root, model, cache, tmp_path):
    shutil.copytree(root / "build/lib", tmp_path / "tool/lib")
    shutil.copytree(root / "build/bin", tmp_path / "tool/bin", ignore=lambda _, names: set(names) - {"tune"})
    library = tmp_path / "tool/lib/libtilewright.so"

    def builds():
        return BUILT in said_by(start_python(OPEN, TILEWRIGHT_TUNE=tmp_path / "tool/bin/tune"))

    assert BUILT in said_by(start_python(OPEN))
    assert not builds()
    code = bytearray(library.read_bytes())
    code[code.index(b"\x14\0\0\0\3\0\0\0GNU\0") + 12] ^= 1  # The build ID, as if it was linked from other code.
    library.write_bytes(code)
    assert builds()
    for runtime in tmp_path.glob("tool/lib/tilewright/*/crtendS.o"):
        runtime.write_bytes(runtime.read_bytes() + bytes(8))
    assert builds()


def test_the_default_folder_is_private_and_the_limit_holds(start_python, model, tmp_path):
    def opens(**variables):
        return said_by(start_python(OPEN, **{"TILEWRIGHT_CACHE_DIR": None, "XDG_CACHE_HOME": None} | variables))

    assert "not cached" not in opens(HOME=tmp_path / "off", TILEWRIGHT_CACHE_SIZE="0")
    assert not (tmp_path / "off").exists()
    assert "and the limit is 1500" in opens(HOME=tmp_path / "small", TILEWRIGHT_CACHE_SIZE="1.5K")
    assert not list(tmp_path.glob("small/**/*.so"))
    opens(HOME=tmp_path / "home")
    (entry,) = tmp_path.glob("home/.cache/tilewright/builds/*.so")
    assert stat.S_IMODE(entry.parent.stat().st_mode) == 0o700
    assert opens(HOME=None, XDG_CACHE_HOME=tmp_path / "home/.cache") == ""
    assert "not cached: HOME is not set" in opens(HOME=None)
    assert "cannot create the folder" in opens(HOME=model)
    assert "'lots' is not a size" in start_python(OPEN, TILEWRIGHT_CACHE_SIZE="lots").communicate()[1]


@pytest.mark.parametrize(
    ("mounting", "cause"),
    [
        ("mount -t tmpfs -o mode=700,ro none cache", "Read-only file system"),
        ("mount -t tmpfs -o mode=700,size=8k none cache", "No space left on device"),
        ("mount -t tmpfs -o mode=700,noexec none cache && export TMPDIR=cache", "mounted noexec"),
        ("mount --bind cache cache && mount -o remount,bind,ro cache", None),
    ],
)
def test_a_folder_that_cannot_be_used_costs_only_a_build(start_python, model, cache, tmp_path, mounting, cause):
    tilewright.InferenceSession(model)
    mounted = ["unshare", "--map-root-user", "--mount", "sh", "-c", f'{mounting} && exec "$@"', "sh"]
    if subprocess.run([*mounted, "true"], cwd=tmp_path).returncode != 0:
        pytest.skip("this user cannot mount a folder")
    said = said_by(start_python(OPEN, under=mounted))
    if cause is None:
        assert said == ""  # A read-only cache serves what it has.
    else:
        assert "UserWarning: this build is not cached" in said
        assert cause in said
