"""The wheel's copies of shared libraries meet neither the system's nor a host program's."""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
SYSROOT = Path(sys.prefix, "x86_64-conda-linux-gnu/sysroot")


def binaries(user):
    return [user.tool / "bin/tune", user.tool / "lib/tilewright/x86_64/linker", *user.tool.glob("lib/*.so")]


def test_the_tool_loads_on_the_oldest_glibc_with_nothing_else_of_the_system(user, tmp_path):
    """conda's sysroot holds a real glibc 2.28."""
    shutil.copy(Path(sys.prefix, "lib/libgcc_s.so.1"), tmp_path)
    loader = (SYSROOT / "lib64/ld-2.28.so", "--inhibit-cache", "--library-path", f"{SYSROOT}/lib64:{tmp_path}")
    for binary in binaries(user):
        report = user.run(*loader, binary, LD_TRACE_LOADED_OBJECTS="1", LD_BIND_NOW="1", LD_WARN="1")
        assert "undefined symbol" not in report and "not found" not in report
        loaded = re.findall(r"=> (.*) \(0x", report)
        assert loaded and all(path.startswith(tuple(map(str, (user.tool, SYSROOT, tmp_path)))) for path in loaded)
    assert "5 trials (0 failed)" in user.run(
        *loader, user.tool / "bin/tune", "convnet.onnx", "--trials=5", "--db=old.db"
    )


def test_the_copies_export_only_what_a_host_must_share(user):
    listing = user.run(shutil.which("llvm-nm"), "--dynamic", "--defined-only", "-C", *user.tool.glob("lib/private/*"))
    names = re.findall(r"^[0-9a-f]+ [^A] (.*)", listing, re.MULTILINE)
    assert len(names) > 10_000
    shared = {re.sub(r"(\[\])?\(.*", "", name) for name in names if ".tilewright" not in name}
    assert shared == {"operator new", "operator delete", "__cxa_get_globals", "__cxa_get_globals_fast"}


def test_strings_and_exceptions_cross_to_a_program_with_the_system_s_library(user):
    if not os.access("/usr/bin/g++", os.X_OK) and not os.environ.get("CI"):
        pytest.skip("the system has no g++")
    libraries = (f"-L{user.tool}/lib", f"-Wl,-rpath,{user.tool}/lib", "-ltilewright")
    user.run("g++", "-std=c++20", f"-I{user.tool}/include", HERE / "host.cpp", *libraries, "-ohost", PATH="/usr/bin")
    printed = user.run("./host")
    assert re.search(r"caught: .*missing.onnx", printed)
    assert printed.endswith("built by a host, with a long name.h\n0 in flight, 0,5\n")


@pytest.fixture(scope="module")
def user_with_neighbours(make_user, wheels):
    return make_user(*wheels.glob("tilewright-*.whl"), "onnx", "onnxruntime", "xgboost-cpu")


@pytest.mark.parametrize("order", ["tilewright others provider tilewright", "others provider tilewright others"])
def test_python_packages_with_the_same_libraries_work_beside_it(user_with_neighbours, make_model, order):
    product = make_model("g (float[32,64] x) => (float[32,48] y) { y = MatMul(x, w) }", {"w": (64, 48)})
    shutil.copy(product, user_with_neighbours.folder / "product.onnx")
    assert "4 agree" in user_with_neighbours.run("python", HERE / "neighbours.py", *order.split())
