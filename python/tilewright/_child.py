"""Calls the compiler in a child interpreter, for a process that cannot load it.

A wheel's compiler has private copies of its libraries. That of a checkout needs a newer libstdc++ than most systems
have, and a process keeps the first one that it loads, as NumPy does on import. The child loads the compiler first.
"""

import functools
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import ParamSpec, TypeVar

from tilewright import _installation
from tilewright._c_compiler import load_api
from tilewright._errors import Error

_P = ParamSpec("_P")
_T = TypeVar("_T")

_SCRIPT = """
import ctypes, pickle, sys
ctypes.CDLL(sys.argv[1])
sys.path[:] = sys.argv[3:]
with open(int(sys.argv[2]), "r+b") as exchange:
    try:
        answer = pickle.load(exchange)(), None
    except BaseException as error:
        answer = None, error
    exchange.seek(0)
    pickle.dump(answer, exchange)
"""


def is_child_needed() -> bool:
    try:
        load_api(_installation.prefix())
    except OSError:
        return True
    return False


def call_in_child(job: Callable[[], _T], descriptors: Sequence[int] = ()) -> _T:
    """The job and its outcome are pickled."""
    library = _installation.prefix() / _installation.LIBRARY
    with tempfile.TemporaryFile() as exchange:
        pickle.dump(job, exchange)
        exchange.seek(0)
        command: list[str | Path] = [
            sys.executable,
            "-P",
            "-c",
            _SCRIPT,
            library,
            str(exchange.fileno()),
            *map(str, sys.path),
        ]
        if status := subprocess.call(command, pass_fds=[exchange.fileno(), *descriptors]):
            raise Error(f"{library}: the compiler's process ended with status {status}; see its message above")
        exchange.seek(0)
        result: _T
        result, error = pickle.load(exchange)
    if error is not None:
        raise error
    return result


def in_child_if_needed(function: Callable[_P, _T]) -> Callable[_P, _T]:
    @functools.wraps(function)
    def call(*arguments: _P.args, **keywords: _P.kwargs) -> _T:
        if is_child_needed():
            return call_in_child(functools.partial(call, *arguments, **keywords))
        return function(*arguments, **keywords)

    return call
