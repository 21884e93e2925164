"""The provider in ONNX Runtime's own releases, which the environment's is only one of."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.nightly


def environment_with(requirement, root, folder):
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", folder, requirement], check=True
    )
    return os.environ | {"PYTHONPATH": f"{folder}:{root / 'python'}"}


@pytest.mark.parametrize("requirement", ["onnxruntime==1.24.1", "onnxruntime"], ids=["oldest", "newest"])
def test_every_test_of_the_provider_passes(requirement, root, tmp_path):
    tests = Path(__file__).with_name("test_provider.py")
    subprocess.run(
        [sys.executable, "-m", "pytest", "-q", tests], env=environment_with(requirement, root, tmp_path), check=True
    )


@pytest.mark.parametrize("version", ["1.20.1", "1.23.2"])
def test_an_older_one_is_told_so(version, root, tmp_path):
    environment = environment_with(f"onnxruntime=={version}", root, tmp_path)
    programs = ["import onnxruntime, onnxruntime_ep_tilewright"]
    if version >= "1.22":  # The plugin's own check, as other languages meet it.
        programs.append(
            "import onnxruntime_ep_tilewright as plugin, onnxruntime\n"
            "onnxruntime.register_execution_provider_library('tilewright', plugin.get_library_path())"
        )
    for program in programs:
        result = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, text=True)
        assert result.returncode == 1
        assert f"ONNX Runtime {version} is too old\nfix: install 1.24 or later" in result.stderr
