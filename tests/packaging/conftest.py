"""The wheels, and users who have only the system's Python: no conda, no compiler, and nothing in their home folder."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

SYSTEM_PYTHON = "/usr/bin/python3"


class User:
    def __init__(self, folder, root):
        self.home, self.venv, self.folder = folder / "home", folder / "a venv", folder / "work"
        self.home.mkdir()
        self.folder.mkdir()
        shutil.copy(root / "examples/convnet.onnx", self.folder)
        subprocess.run([SYSTEM_PYTHON, "-m", "venv", "--without-pip", self.venv], check=True)
        self.site = next(self.venv.glob("lib/python*/site-packages"))
        self.tool = self.site / "tilewright/_tool"

    def install(self, *requirements):
        pip = [sys.executable, "-m", "pip", "--python", self.venv / "bin/python"]
        subprocess.run([*pip, "install", "--quiet", "--no-compile", *requirements], check=True)

    def run(self, *command, status=0, **variables):
        environment = {"HOME": self.home, "PATH": f"{self.venv}/bin", "ORT_DISABLE_TELEMETRY": "1", **variables}
        result = subprocess.run(command, cwd=self.folder, env=environment, capture_output=True, text=True)
        assert result.returncode == status, f"{command}: {result.returncode}\n{result.stdout}{result.stderr}"
        return result.stdout + result.stderr


@pytest.fixture(scope="session")
def wheels(root, tmp_path_factory):
    """The folder of both. The release workflow names the one that it will publish."""
    if chosen := os.environ.get("TILEWRIGHT_WHEELS"):
        return Path(chosen).resolve()
    folder = tmp_path_factory.mktemp("dist")
    subprocess.run([root / "scripts/wheel", folder], check=True)
    return folder


@pytest.fixture(scope="session")
def make_user(root, tmp_path_factory):
    check = [SYSTEM_PYTHON, "-c", "import sys; sys.exit(sys.version_info < (3, 11))"]
    if not shutil.which(SYSTEM_PYTHON) or subprocess.run(check).returncode != 0:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{SYSTEM_PYTHON} is not Python 3.11 or later")

    def make(*requirements):
        user = User(tmp_path_factory.mktemp("user"), root)
        user.install(*requirements)
        return user

    return make


@pytest.fixture(scope="session")
def user(make_user, wheels):
    """One who has installed the whole tool."""
    return make_user(*wheels.glob("tilewright-*.whl"))
