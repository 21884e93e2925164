import os
import subprocess
import sys

import pytest


@pytest.fixture
def start_python(root, tmp_path):
    """Starts a script in the test's folder, with the package on its path. A variable that is None is unset."""

    def start(script, *arguments, under=(), **variables):
        environment = {**os.environ, "PYTHONPATH": root / "python", **variables}
        return subprocess.Popen(
            [*under, sys.executable, "-c", script, *arguments],
            cwd=tmp_path,
            env={name: value for name, value in environment.items() if value is not None},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    return start
