"""Adds the tool to the wheel, whether pip or scripts/wheel asks for one."""

import os
import platform
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class ToolHook(BuildHookInterface):  # type: ignore[misc]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            raise SystemExit(
                "error: the tool cannot be installed as editable\n"
                "fix: run `scripts/tune --version`, and put build/bin on PATH and python on PYTHONPATH"
            )
        self.stage = tempfile.TemporaryDirectory(prefix="tilewright-wheel-")
        if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
            return  # A board, or Windows, still runs built libraries.
        # With this variable, pip hides every package but its own from any Python, conda's included.
        environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        if subprocess.run([Path(self.root, "packaging/stage.sh"), self.stage.name], env=environment).returncode != 0:
            raise SystemExit("error: the tool could not be built\nfix: see the messages above")
        build_data["force_include"] |= {
            f"{self.stage.name}/tool": "tilewright/_tool",
            f"{self.stage.name}/licences": f"tilewright-{self.metadata.version}.dist-info/licenses",
        }
        build_data |= {"pure_python": False, "tag": "py3-none-manylinux_2_28_x86_64"}

    def finalize(self, _version: str, _build_data: dict[str, Any], _artifact_path: str) -> None:
        self.stage.cleanup()
