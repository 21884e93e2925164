"""The wheel's `tune` command, which becomes the real program. It imports little, to start quickly."""

import os
import signal
import sys


def main() -> None:
    program = f"{os.path.dirname(__file__)}/tilewright/_tool/bin/tune"  # noqa: PTH120
    if not os.access(program, os.X_OK):
        print("error: the compiler needs x86-64 Linux\nfix: build the library there, and run it here", file=sys.stderr)
        sys.exit(2)
    # Python ignores these, and a program inherits that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    os.execv(program, [program, *sys.argv[1:]])
