"""What every benchmark shares: timing, the C yardstick, and the shape of a figure."""

import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Figure:
    """A ratio of two things measured side by side, and its target if it has one."""

    name: str
    ratio: float
    detail: str
    """The two measurements, with their units."""
    at_least: float | None = None
    at_most: float | None = None

    @property
    def met(self) -> bool:
        return (self.at_least is None or self.ratio >= self.at_least) and (
            self.at_most is None or self.ratio <= self.at_most
        )


@dataclass(frozen=True)
class Yardstick:
    """Steps per second of SARSA on cliff walking in C, on one core."""

    plain: float
    vector: float | None
    folder: Path
    """Where cliff.c is. Some benchmarks add figures for problem files, if they find those beside it."""

    @classmethod
    def measure(cls, folder: Path) -> "Yardstick":
        with tempfile.TemporaryDirectory() as scratch:
            program = Path(scratch, "cliff")
            subprocess.run(["cc", "-O3", "-march=native", folder / "cliff.c", "-o", program], check=True)
            output = "".join(subprocess.check_output([program], text=True) for _ in range(3))
        rates: dict[str, float] = {}
        for name, millions, _ in map(str.split, output.splitlines()):
            rates[name] = max(rates.get(name, 0.0), float(millions) * 1e6)
        return cls(rates["plain"], rates.get("vector"), folder)


def seconds(work: Callable[[], object], repeats: int = 3) -> float:
    """The shortest of a few timings, after one call that warms up."""
    work()
    timings = []
    for _ in range(repeats):
        began = time.perf_counter()
        work()
        timings.append(time.perf_counter() - began)
    return min(timings)
