"""Collects the licences of other people's code in the wheel."""

import json
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any

# The conda packages whose code is compiled or statically linked in. Arm's and Windows' files hold the same libraries.
LINKED_IN = (
    "cli11",
    "gcc_impl_linux-64",  # libstdc++ and libgcc, in each runtime and worker.
    "inja",
    "lld",
    "llvmdev",
    "nlohmann_json",
    "onnxruntime-cpp",
    "sysroot_linux-64",  # glibc, in the workers.
    "tomlplusplus",
    "xxhash",
)
MINGW = ("mingw-w64-ucrt-x86_64-crt-git", "mingw-w64-ucrt-x86_64-headers-git", "mingw-w64-ucrt-x86_64-winpthreads-git")
PUBLIC_DOMAIN = ("libsqlite",)

INTRODUCTION = """\
This wheel holds code from these packages of conda-forge, whose recipes name their sources. Each one's terms are in the
folder of its name. GCC's libraries are under GPL-3.0.txt with the exception in their folders.

"""

Package = dict[str, Any]


def _packages_of(environment: Path) -> dict[str, Package]:
    records = (json.loads(path.read_text()) for path in environment.glob("conda-meta/*.json"))
    return {record["name"]: record | {"environment": environment} for record in records}


def _kept(package: Package) -> Path:
    """Where scripts/setup.sh keeps the package's licences."""
    return Path("{environment}/licences/{name}-{version}-{build}".format_map(package))


def _copy_terms(package: Package, folder: Path) -> None:
    environment = package["environment"]
    folder.mkdir(parents=True)
    if _kept(package).is_dir():
        shutil.copytree(_kept(package), folder, dirs_exist_ok=True)
    for name in package["files"]:
        if "share/licenses/" in name:
            shutil.copy(environment / name, folder)
    if not any(folder.iterdir()):
        raise SystemExit(
            f"error: the licence of {package['name']} is missing\nfix: remove {environment}, and try again"
        )


def collect(libraries: Iterable[Path], environment: Path, folder: Path) -> None:
    """Fills `folder` for a wheel that has copies of the conda environment's `libraries`."""
    packages = _packages_of(environment)
    owners = {file: name for name, package in packages.items() for file in package["files"]}
    names = sorted({*LINKED_IN, *MINGW, *(owners[str(path.relative_to(environment.resolve()))] for path in libraries)})
    packages = _packages_of(environment.with_name("cross-windows")) | packages
    for name in names:
        if name not in PUBLIC_DOMAIN:
            _copy_terms(packages[name], folder / name)
    # GCC's packages have only the exception, and not the licence that it amends.
    shutil.copy(_kept(packages["make"]) / "COPYING", folder / "GPL-3.0.txt")
    lines = ("{name} {version} ({build}): {license}\n".format_map(packages[name]) for name in names)
    (folder / "README.txt").write_text(INTRODUCTION + "".join(lines))
