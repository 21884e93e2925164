"""Wine stands in for Windows. It shows what a DLL computes, and nothing about its speed."""

import contextlib
import os
import pickle
import shlex
import subprocess
from pathlib import Path

FOLDER = Path("/usr/lib/wine")
RUN_MODEL = """
import pickle, sys, tilewright
session = tilewright.InferenceSession(sys.argv[1], threads=2)
with open("feeds.pickle", "rb") as feeds, open("results.pickle", "wb") as results:
    pickle.dump([session.run(None, feed) for feed in pickle.load(feeds)], results)
"""


class Wine:
    def __init__(self, prefix, python_folder, package_folder):
        self.python_program = python_folder / "python.exe"
        self.variables = {
            "WINEPREFIX": str(prefix),
            "WINEDEBUG": "-all",
            # It would offer to download .NET and a browser, and wait in a debugger after a crash. NumPy needs
            # Microsoft's own C library, which lies beside Python.
            "WINEDLLOVERRIDES": "mscoree,mshtml,winedbg.exe=d;ucrtbase=n,b",
            "PYTHONPATH": f"Z:{package_folder}",
        }

    @contextlib.contextmanager
    def booted(self):
        """Without a server that stays, each program would start Windows' services again."""
        environment = os.environ | self.variables
        quiet = {"env": environment, "check": True, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        subprocess.run([FOLDER / "wineserver", "--persistent"], **quiet)
        try:
            subprocess.run([FOLDER / "wine64", "winecfg", "-v", "win10"], **quiet)
            yield self
        finally:
            subprocess.run([FOLDER / "wineserver", "--kill"], env=environment, check=False)

    def words(self, *command):
        return ["env", *map("=".join, self.variables.items()), *map(str, (FOLDER / "wine64", *command))]

    def shell_command(self, *command):
        return shlex.join(self.words(*command))

    def run(self, folder, *command, status=0):
        result = subprocess.run(self.words(*command), cwd=folder, input="", capture_output=True, text=True, timeout=300)
        assert result.returncode == status, result.stdout + result.stderr
        return result.stdout + result.stderr

    def python(self, folder, *arguments, status=0):
        return self.run(folder, self.python_program, "-B", *arguments, status=status)

    def run_model(self, dll, feeds):
        """The outputs for each feed, from the Python package on Windows."""
        (dll.parent / "feeds.pickle").write_bytes(pickle.dumps(feeds))
        self.python(dll.parent, "-c", RUN_MODEL, dll.name)
        return pickle.loads((dll.parent / "results.pickle").read_bytes())
