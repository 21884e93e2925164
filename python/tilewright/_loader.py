"""Loads and unloads libraries: a .so on Linux, and a DLL on Windows."""

import ctypes
import os
import struct
import sys
from pathlib import Path

from tilewright._errors import InputError

_PREFIX_MARKER = b"Tilewright\0\0"
_ELF_MAGIC = b"\x7fELF"
_DLL_MAGIC = b"MZ"

if sys.platform == "win32":
    _OWN_MAGIC, _FOREIGN = _DLL_MAGIC, "this library is for Linux\nfix: build one for Windows, with `-o model.dll`"
    _C_LIBRARY = ctypes.CDLL("ucrtbase")
    _KERNEL = ctypes.WinDLL("kernel32")
    _KERNEL.GetModuleHandleW.restype = ctypes.c_void_p
    _loaded_files: dict[Path, int] = {}

    def forbids_programs(path: str | Path) -> bool:
        return False

    def _open(path: Path) -> ctypes.CDLL:
        """Windows knows a DLL by its path. A loaded one cannot be overwritten, but another may be moved there."""
        whole, file = path.resolve(), path.stat().st_ino
        if _KERNEL.GetModuleHandleW(str(whole)) and _loaded_files.get(whole, file) != file:
            raise InputError(
                f"{path}: the library that had this path before is still loaded\n"
                "fix: give the new one another name, or delete the sessions of the old one"
            )
        _loaded_files[whole] = file
        try:
            # Without a final dot, Windows would add ".dll" to a name that has no extension.
            return ctypes.CDLL(str(whole) if whole.suffix else f"{whole}.", winmode=0)
        except OSError as error:
            raise InputError(f"{path}: cannot load the library: {error}") from None

    def unload(handle: int) -> None:
        _KERNEL.FreeLibrary(ctypes.c_void_p(handle))

else:
    _OWN_MAGIC, _FOREIGN = _ELF_MAGIC, "this library is for Windows\nfix: build one for Linux, with `-o model.so`"
    _C_LIBRARY = ctypes.CDLL(None)

    def forbids_programs(path: str | Path) -> bool:
        return bool(os.statvfs(path).f_flag & os.ST_NOEXEC)

    def _unique_spelling(path: Path) -> str:
        """The loader takes a path that it has seen for the library that it loaded then, even after a rebuild."""
        return "/" + f"{path.stat().st_ino:b}".replace("0", "/").replace("1", "./") + os.fspath(path.absolute())

    def _open(path: Path) -> ctypes.CDLL:
        try:
            return ctypes.CDLL(_unique_spelling(path))
        except OSError as error:
            if forbids_programs(path):
                raise InputError(
                    f"{path}: cannot load the library: its file system is mounted noexec\n"
                    "fix: copy it to a folder from which programs may run"
                ) from None
            raise InputError(f"{path}: cannot load the library:{str(error).rpartition(':')[2]}") from None

    def unload(handle: int) -> None:
        _C_LIBRARY.dlclose(ctypes.c_void_p(handle))


def free(block: int | None) -> None:
    """Frees what any library has allocated, loaded or not."""
    _C_LIBRARY.free(ctypes.c_void_p(block))


def _whole_size(start: bytes) -> int:
    """Where a library's headers say that it ends."""
    if start.startswith(_ELF_MAGIC):
        table_offset, entry_bytes, entries = struct.unpack_from("<40xQ10xHH", start)
        return int(table_offset + entry_bytes * entries)
    (header,) = struct.unpack_from("<60xI", start)
    sections, optional_bytes = struct.unpack_from("<6xH12xH", start, header)
    last_section = header + 24 + optional_bytes + 40 * (sections - 1)
    return int(sum(struct.unpack_from("<16xII", start, last_section)))


def load(path: Path) -> tuple[ctypes.CDLL, bytes]:
    """A library and the prefix of its symbols. It looks before anything in the file gets to run."""
    with path.open("rb") as file:
        start = file.read(4096)
    if not start.startswith((_ELF_MAGIC, _DLL_MAGIC)) or _PREFIX_MARKER not in start:
        raise InputError(f"{path}: this is not a shared library that Tilewright built")
    if not start.startswith(_OWN_MAGIC):
        raise InputError(f"{path}: {_FOREIGN}")
    if len(start) < 4096 or path.stat().st_size < _whole_size(start):
        raise InputError(f"{path}: the library is truncated; copy or build it again")
    return _open(path), start.partition(_PREFIX_MARKER)[2].partition(b"\0")[0]
