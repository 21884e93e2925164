"""bundle.py PREFIX LICENCES ENVIRONMENT frees an installed tool from the conda environment that built it."""

import sys
from pathlib import Path

import licences
import private_libraries


def forget(folder: Path, binary: Path) -> None:
    """conda writes its paths into libraries. OpenSSL would read its settings from there on a user's machine."""
    old = bytes(folder)
    binary.write_bytes(binary.read_bytes().replace(old, b"/dev/null".ljust(len(old), b"/")))


def main(prefix: Path, licence_folder: Path, environment: Path) -> None:
    binaries = [prefix / "bin/tune", *prefix.glob("lib/*.so"), *prefix.glob("lib/tilewright/*/linker")]
    originals = private_libraries.bundle(binaries, prefix / "lib/private", environment)
    for binary in (*binaries, *prefix.glob("lib/private/*"), *prefix.glob("lib/tilewright/*/*worker*")):
        forget(environment.parent, binary)  # The cross compilers' environments are there too.
    licences.collect(originals, environment, licence_folder)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
