"""What pip installs, used as docs/install.md says."""

import os
import re
import shutil
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

RUN = """
import sys, numpy, tilewright
numpy.save("out.npy", tilewright.InferenceSession(sys.argv[1]).run(None, {"image": numpy.load("image.npy")})[0])
"""


@pytest.fixture
def check_outputs(root, run_onnxruntime):
    image = np.random.default_rng(0).random((1, 3, 90, 90), np.float32)
    expected = run_onnxruntime(root / "examples/convnet.onnx", {"image": image})["probabilities"]

    def check(user, model):
        np.save(user.folder / "image.npy", image)
        user.run("python", "-c", RUN, model)
        np.testing.assert_allclose(np.load(user.folder / "out.npy"), expected, rtol=1e-3, atol=1e-5)

    return check


def check_whole_tool(user, check_outputs, tune):
    assert "20 trials (0 failed)" in user.run("tune", "convnet.onnx", "--trials", "20", "-o", "tuned.so")
    check_outputs(user, "tuned.so")
    check_outputs(user, "convnet.onnx")
    # The checkout's libraries are tested under qemu and Wine, and these have the same bytes.
    for target, name in (("x86-64-v3", "static.a"), ("cortex-a72", "arm.so"), ("x86-64-v3", "windows.dll")):
        build = ("build", user.folder / "convnet.onnx", "--target", target, "--threads", "2", "--db", "none.db")
        user.run("tune", *build, "-o", name)
        tune(*build, "-o", name)
        assert (user.folder / name).read_bytes() == (tune.folder / name).read_bytes(), name
    assert not list(user.home.rglob("conda-meta"))


def test_the_wheel_tunes_runs_and_builds_for_every_platform(user, check_outputs, plain_tune):
    check_whole_tool(user, check_outputs, plain_tune)


@pytest.mark.nightly
def test_a_git_url_installs_the_same(root, make_user, check_outputs, plain_tune):
    """It installs the last commit, and not the working tree."""
    check_whole_tool(make_user(f"git+{root.as_uri()}"), check_outputs, plain_tune)


def test_the_small_wheel_runs_libraries_and_says_what_it_lacks(wheels, make_user, check_outputs, tune):
    (wheel,) = wheels.glob("tilewright_runtime-*-py3-none-any.whl")
    assert wheel.stat().st_size < 200_000
    user = make_user(wheel)
    assert {path.name.split("-")[0] for path in user.site.glob("*.dist-info")} == {"numpy", "tilewright_runtime"}
    assert (user.site / "tilewright/py.typed").exists()
    tune("build", user.folder / "convnet.onnx", "-o", user.folder / "convnet.so")
    check_outputs(user, "convnet.so")
    assert "needs Tilewright's compiler" in user.run("python", "-c", RUN, "convnet.onnx", status=1)


def test_the_command_passes_on_its_status_and_ignores_no_signal(user):
    assert "missing.onnx" in user.run("tune", "missing.onnx", status=2)
    probe = "import _tilewright_tune as t, os; execv = os.execv\n"
    probe += "os.execv = lambda *_: execv('/bin/cat', ['cat', '/proc/self/status']); t.main()"
    inherited, passed = (
        re.search(r"SigIgn:.*", user.run(*command))[0]
        for command in (("/bin/cat", "/proc/self/status"), ("python", "-c", probe))
    )
    assert passed == inherited


def test_cmake_finds_the_package_in_an_active_environment(root, user):
    shutil.copy(root / "examples/classify.c", user.folder)
    (user.folder / "CMakeLists.txt").write_text("""
        cmake_minimum_required(VERSION 3.20)
        project(Classify C)
        find_package(Tilewright 0.1 REQUIRED)
        tilewright_add_model(convnet MODEL convnet.onnx)
        add_executable(classify classify.c)
        target_link_libraries(classify PRIVATE convnet)""")
    cmake, path = shutil.which("cmake"), f"{user.venv}/bin:/usr/bin"
    user.run(cmake, "-S.", "-Bbuild", "-GNinja", f"-DCMAKE_MAKE_PROGRAM={shutil.which('ninja')}", PATH=path)
    user.run(cmake, "--build", "build", PATH=path)
    assert "class 9: " in user.run("build/classify")


def test_nothing_names_the_machine_that_built_it(root, wheels):
    cache = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "tilewright")
    paths = [os.fsencode(folder) + b"/" for folder in (cache, root / "build", root / "src", sys.prefix)]
    for wheel in wheels.glob("*.whl"):
        with zipfile.ZipFile(wheel) as archive:
            contents = ((name, archive.read(name)) for name in archive.namelist())
            assert [name for name, data in contents if any(path in data for path in paths)] == []


def test_the_licences_are_there(user):
    (folder,) = user.site.glob("tilewright-*.dist-info/licenses")
    text = "".join(path.read_text(errors="replace") for path in folder.rglob("*") if path.is_file())
    for words in ("LLVM Exceptions", "GCC RUNTIME LIBRARY EXCEPTION", "GNU LESSER GENERAL", "Microsoft", "Google Inc."):
        assert words in text
    assert list(folder.glob("mingw-w64-*-crt-git/COPYING"))
