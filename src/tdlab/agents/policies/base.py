"""What all policies share: drawing an action, falling back, and files."""

import random
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from tdlab.errors import InputError, check_seed
from tdlab.support.archive import Content, write_archive
from tdlab.support.arrays import Floats, Ints
from tdlab.support.files import PathLike, write_text
from tdlab.support.labels import quoted

Fallback = str | Callable[[Any], Any]
"""What to do where learning never acted: "random", "raise", or a function of the observation."""


def check_fallback(unvisited: Fallback) -> None:
    if not callable(unvisited) and unvisited not in ("random", "raise"):
        raise InputError(f"unvisited is {unvisited!r}; give 'random', 'raise' or a function.")


def fall_back(unvisited: Fallback, observation: Any, when: str = "") -> Any:
    if callable(unvisited):
        return unvisited(observation)
    raise InputError(
        f"learning never acted on observation {quoted(observation)}{when}; train for longer, "
        "or give unvisited= a function to fall back on."
    )


class BasePolicy(ABC):
    def reset(self, seed: int | None = None) -> None:
        """Call as each episode begins. A seed restarts the policy's own generator, which begins at 0."""
        if seed is not None:
            self._generator.seed(check_seed(seed))

    @abstractmethod
    def to_csv(self) -> str: ...

    @abstractmethod
    def to_json(self) -> str: ...

    def export(self, path: PathLike, overwrite: bool = False) -> None:
        """Write a .csv or .json file, for use without tdlab."""
        suffix = Path(path).suffix.lower()
        if suffix not in (".csv", ".json"):
            raise InputError(f"{path} does not say which format to write; end the name with .csv or .json.")
        write_text(path, self.to_csv() if suffix == ".csv" else self.to_json(), overwrite)

    def save(self, path: PathLike, overwrite: bool = False) -> None:
        """Write a file that `load` reads back exactly."""
        write_archive(path, "policy", self._pack(), overwrite)

    @abstractmethod
    def _pack(self) -> Content: ...

    def _draw(self, weights: Floats) -> int:
        return self._generator.choices(range(len(weights)), weights.tolist())[0]

    def _draw_many(self, weights: Floats) -> Ints:
        """What `_draw` gives for each row in turn."""
        cumulative = weights.cumsum(axis=1)
        draws = np.array([self._generator.random() for _ in range(len(weights))]) * cumulative[:, -1]
        chosen: Ints = (cumulative[:, :-1] <= draws[:, None]).sum(axis=1)
        return chosen

    @cached_property
    def _generator(self) -> random.Random:
        return random.Random(0)
