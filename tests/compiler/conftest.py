import os
import subprocess

import pytest


@pytest.fixture(scope="session")
def shell(root, tmp_path_factory):
    """Runs commands with the tool installed, and then moved."""
    folder = tmp_path_factory.mktemp("installed")
    subprocess.run(["cmake", "--install", root / "build", "--prefix", folder / "first"], check=True)
    prefix = (folder / "first").rename(folder / "moved here")
    environment = {**os.environ, "PATH": f"{prefix}/bin:{os.environ['PATH']}"}

    def run(commands, cwd, status=0):
        result = subprocess.run(["sh", "-ec", commands], cwd=cwd, env=environment, capture_output=True, text=True)
        assert (result.returncode != 0) == (status != 0), result.stdout + result.stderr
        return result.stdout + result.stderr

    return run
