"""What compiling adds to a newcomer's first commands, each against the same command run again."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator

from benchmarks.harness import Figure, Yardstick

COMMANDS = {
    "train cliff-walking": 7,
    "train Taxi-v4": 3,
    "train cliff-walking --method q-learning": 3,
    "train cliff-walking --lam 0.9": 3,
}
"""In this order, from an empty cache, with the most that each may take."""


def measure(yardstick: Yardstick) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as cache:
        for command, most in COMMANDS.items():
            first, again = (_seconds(command, cache) for _ in range(2))
            yield Figure(
                f"the first `tdlab {command}`", first / again, f"{first:.1f} and {again:.1f} s", at_most=most
            )


def _seconds(command: str, cache: str) -> float:
    began, words = time.perf_counter(), [sys.executable, "-m", "tdlab", *command.split(), "--seed", "0"]
    subprocess.run(words, env=os.environ | {"NUMBA_CACHE_DIR": cache}, check=True, capture_output=True)
    return time.perf_counter() - began
