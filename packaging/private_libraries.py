"""Gives an installed tool its own copies of the shared libraries that it needs.

The tool is loaded into programs that have another libstdc++, protobuf, ONNX, OpenMP or SQLite. A new file name, which
is all that auditwheel would give a copy, is not enough: the loader takes each symbol from the first library that has
it, and merges those of the kind STB_GNU_UNIQUE even between libraries that cannot see each other. Half of one libstdc++
then runs on the other's locales. So every symbol of the copies gets a new name too.
"""

import os
import re
import shutil
import struct
import subprocess
import tempfile
from collections.abc import Iterable
from pathlib import Path

from elftools.elf.elffile import ELFFile
from elftools.elf.hash import ELFHashTable

# Every manylinux system has these. A process must have only one unwinder, which is libgcc_s.
SYSTEM_LIBRARY = re.compile(r"(ld-linux.*|lib(c|m|dl|rt|pthread|gcc_s))\.so\..*")

# What the tool has to share with a C++ host. Memory crosses the interface in strings and vectors, so both need the same
# operators new and delete. Exceptions cross it too, so both need the same list of those in flight.
SHARED_SYMBOL = re.compile(r"_Z(nw|na|dl|da)[mP].*|__cxa_get_globals(_fast)?")

# The symbol versions of libstdc++. Under their own names, they would pass for demands on the system's copy.
PRIVATE_VERSIONS = {b"GLIBCXX_": b"TWLIBCX_", b"CXXABI_": b"TWCABI_"}


def _needed(path: Path) -> list[str]:
    with path.open("rb") as file:
        tags = ELFFile(file).get_section_by_name(".dynamic").iter_tags("DT_NEEDED")
        return [tag.needed for tag in tags if not SYSTEM_LIBRARY.fullmatch(tag.needed)]


def _symbols(path: Path) -> dict[str, bool]:
    """Whether the file defines each of its dynamic symbols. The absolute ones only name versions."""
    with path.open("rb") as file:
        symbols = ELFFile(file).get_section_by_name(".dynsym").iter_symbols()
        return {symbol.name: symbol["st_shndx"] not in ("SHN_UNDEF", "SHN_ABS") for symbol in symbols if symbol.name}


def _dependencies(binaries: list[Path], environment: Path) -> dict[str, Path]:
    """The libraries that `binaries` need, directly or not, by the names that they are asked for by."""
    ours = {binary.name for binary in binaries}
    found: dict[str, Path] = {}
    waiting = list(binaries)
    while waiting:
        for name in _needed(waiting.pop()):
            if name not in ours and name not in found:
                found[name] = (environment / "lib" / name).resolve(strict=True)
                waiting.append(found[name])
    return found


def _rename_versions(path: Path) -> None:
    """patchelf cannot do this. The new names are as long as the old, so only they and their hashes change."""
    with path.open("r+b") as file:
        elf = ELFFile(file)
        names = elf.get_section_by_name(".dynstr")
        text = names.data()
        for old, new in PRIVATE_VERSIONS.items():
            text = text.replace(b"\0" + old, b"\0" + new)
        edits = {names["sh_offset"]: text}

        def rehash(position: int, name_offset: int) -> None:
            name = text[name_offset : text.index(0, name_offset)]
            edits[position] = struct.pack("<I", ELFHashTable.elf_hash(name))

        for section in elf.iter_sections("SHT_GNU_verdef"):
            position = section["sh_offset"]
            for definition, its_names in section.iter_versions():
                rehash(position + 8, next(its_names)["vda_name"])  # vd_hash follows four 16-bit fields.
                position += definition["vd_next"]
        for section in elf.iter_sections("SHT_GNU_verneed"):
            position = section["sh_offset"]
            for library, versions in section.iter_versions():
                version_position = position + library["vn_aux"]
                for version in versions:
                    rehash(version_position, version["vna_name"])  # vna_hash comes first.
                    version_position += version["vna_next"]
                position += library["vn_next"]
        for position, data in edits.items():
            file.seek(position)
            file.write(data)


def _patchelf(path: Path, *arguments: str | Path) -> None:
    subprocess.run(["patchelf", *arguments, path], check=True)


def _rename_symbols(files: list[Path], copies: Iterable[Path]) -> None:
    """Renames, in all of `files`, the symbols that `copies` define."""
    symbols = {path: _symbols(path) for path in files}
    defined = {name for copy in copies for name, is_defined in symbols[copy].items() if is_defined}
    shared = set(filter(SHARED_SYMBOL.fullmatch, defined))
    with tempfile.NamedTemporaryFile("w") as new_names:
        new_names.writelines(f"{name} {name}.tilewright\n" for name in sorted(defined - shared))
        new_names.flush()
        for path in files:
            _rename_versions(path)
            _patchelf(path, "--rename-dynamic-symbols", new_names.name)
            # With no version, a symbol matches the host's.
            if names := sorted(shared & symbols[path].keys()):
                _patchelf(path, *(word for name in names for word in ("--clear-symbol-version", name)))


def bundle(binaries: list[Path], folder: Path, environment: Path) -> Iterable[Path]:
    """Copies what `binaries` need from the conda environment to `folder`, and returns the originals."""
    originals = _dependencies(binaries, environment)
    copies = {name: folder / name.replace(".so", "-tilewright.so", 1) for name in originals}
    folder.mkdir()
    for name, copy in copies.items():
        shutil.copyfile(originals[name], copy)
    files = [*binaries, *copies.values()]
    subprocess.run([environment / "bin/llvm-strip", "--strip-unneeded", *files], check=True)
    _rename_symbols(files, copies.values())
    for path in files:
        arguments = ["--set-soname", path.name] if path.parent == folder else []
        for name in sorted(copies.keys() & _needed(path)):
            arguments += ["--replace-needed", name, copies[name].name]
        searched = (f"$ORIGIN/{os.path.relpath(place, path.parent)}" for place in (folder, folder.parent))
        _patchelf(path, *arguments, "--set-rpath", ":".join(searched))
    return originals.values()
