"""Messages go to standard error, so that standard output holds the result alone."""

import os
import sys
from typing import TextIO


def tell(message: str) -> None:
    try:
        print(message, file=sys.stderr)
    except OSError:  # a message that is lost must not stop the work
        silence(sys.stderr)


def silence(stream: TextIO) -> None:
    """After a failed write. Python flushes once more as it exits, and would fail again."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
