"""The wheel's `tune` command, which becomes the real program. It imports little, to start quickly."""

import os
import signal
import sys


def main() -> None:
    # Python ignores these, and a program inherits that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    program = f"{os.path.dirname(__file__)}/tilewright/_tool/bin/tune"  # noqa: PTH120
    os.execv(program, [program, *sys.argv[1:]])
