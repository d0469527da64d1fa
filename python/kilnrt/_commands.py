"""The `kiln` and `kilnexec` commands, which are programs inside the package."""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn


def _become(name: str) -> NoReturn:
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execv(Path(__file__).parent / "bin" / name, [name, *sys.argv[1:]])


def kiln() -> NoReturn:
    _become("kiln")


def kilnexec() -> NoReturn:
    _become("kilnexec")
