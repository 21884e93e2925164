"""The installed tool, as docs/builds.md has people use it."""

import re
import shutil
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest


def test_the_guide_works_and_every_build_has_the_same_bytes(root, shell, tmp_path):
    guide = (root / "docs/builds.md").read_text()
    for name in ("convnet.onnx", "classify.c"):
        shutil.copy(root / "examples" / name, tmp_path)
    (tmp_path / "CMakeLists.txt").write_text(re.search(r"```cmake\n(.*?)```", guide, re.DOTALL)[1])
    assert "class 9: " in shell("".join(re.findall(r"```sh\n(.*?)```", guide, re.DOTALL)), tmp_path)
    shell("cmake -S . -B 'second build' -G Ninja && cmake --build 'second build'", tmp_path)
    shell("tune build convnet.onnx --name convnet -o from_database.so", tmp_path)
    libraries = list(tmp_path.rglob("*.so"))
    assert len(libraries) == 4
    assert len({library.read_bytes() for library in libraries}) == 1


def test_a_project_builds_the_same_bytes_twice_from_its_committed_log(root, shell, tmp_path, run_onnxruntime):
    """If the log no longer covers the model, see project/retune.sh."""
    channel, y, x = np.ogrid[:3, :90, :90]
    image = ((x + y * channel) % 16 / 16).astype(np.float32)[None]
    expected = run_onnxruntime(root / "examples/convnet.onnx", {"image": image})["probabilities"][0]
    libraries = []
    for folder, generator in ((tmp_path / "first", "Unix Makefiles"), (tmp_path / "second copy", "Ninja")):
        shutil.copytree(Path(__file__).parent / "project", folder)
        for name in ("convnet.onnx", "classify.c"):
            shutil.copy(root / "examples" / name, folder)
        shell(f"cmake -S . -B build -G '{generator}' && cmake --build build", folder)
        printed = [float(line.split()[-1]) for line in shell("build/classify", folder).splitlines()]
        np.testing.assert_allclose(printed, expected, atol=1e-5)
        libraries.append(next(folder.rglob("*.so")).read_bytes())
    assert libraries[0] == libraries[1]

    log = folder / "convnet.jsonl"
    log.write_text(log.read_text().splitlines()[0])
    assert "does not cover" in shell("cmake --build build", folder, status=1)


@pytest.mark.parametrize("generator", ["Ninja", "Unix Makefiles"])
def test_a_static_model_is_rebuilt_when_its_external_weights_change(make_model, shell, tmp_path, generator):
    path = make_model("g (float[n] x) => (float[n] y) { y = Mul(x, w) }", {"w": np.float32([2])})
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="the weights.bin", size_threshold=0)
    (tmp_path / "CMakeLists.txt").write_text("""
        cmake_minimum_required(VERSION 3.20)
        project(User CXX)
        find_package(Tilewright 0.1 REQUIRED)
        tilewright_add_model(my-net MODEL model.onnx DIM n=1 THREADS 1 TARGET x86-64-v2 STATIC)
        add_executable(user user.cpp)
        target_link_libraries(user my-net)""")
    (tmp_path / "user.cpp").write_text("""
        #include <cstdio>
        #include "my-net.h"
        int main() {
          float x = 3, y = 0;
          const tilewright_input input{"x", TILEWRIGHT_FLOAT32, 1, my_net_info()->inputs[0].shape, &x};
          tilewright_output output{"y", &y, sizeof y};
          my_net_session* session;
          if (my_net_create(0, &session) || my_net_run(session, &input, 1, &output, 1)) return 1;
          // The library's exceptions and the program's own do not get in each other's way.
          try { throw my_net_run(session, nullptr, 0, &output, 1); } catch (tilewright_status status) {
            std::printf("y=%g status=%d", y, status);
          }
        }""")
    shell(f"cmake -S . -B build -G '{generator}'", tmp_path)
    assert "y=6 status=1" in shell("cmake --build build && build/user", tmp_path)
    assert "Building the model" not in shell("cmake --build build", tmp_path)
    np.float32([5]).tofile(tmp_path / "the weights.bin")
    assert "y=15 status=1" in shell("cmake --build build && build/user", tmp_path)


def test_cmake_refuses_an_unknown_argument(shell, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text("""
        cmake_minimum_required(VERSION 3.20)
        project(User NONE)
        find_package(Tilewright REQUIRED)
        tilewright_add_model(net MODEL model.onnx TUNED)""")
    assert "unknown arguments: TUNED" in shell("cmake -S . -B build -G Ninja", tmp_path, status=1)


def test_the_python_package_finds_the_installed_tool(root, small_model, shell, tmp_path):
    shutil.copytree(root / "python/tilewright", tmp_path / "site/tilewright")
    script = "import tilewright; print(tilewright.__file__, tilewright.InferenceSession('model.onnx').get_outputs())"
    printed = shell(f'PYTHONPATH=site {sys.executable} -c "{script}"', tmp_path)
    assert "site/tilewright" in printed
    assert "name='y'" in printed
