"""Real-valued features of continuous observations: a Fourier basis, or the user's own function."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tdlab.agents.agent import Agent
from tdlab.agents.features.coder import Coder, box_within
from tdlab.agents.features.feature_maps import FeatureFunction, Fourier
from tdlab.errors import InputError
from tdlab.jit.pointers import Pointer
from tdlab.kernels.run_state import DIMENSION, Tiling
from tdlab.support.arrays import Floats
from tdlab.support.labels import Labels

MAX_WAVES = 2**16


@dataclass(frozen=True, eq=False)
class Basis(Coder):
    low: tuple[float, ...]
    high: tuple[float, ...]
    features: Fourier | FeatureFunction
    actions: Labels
    clipped: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        if isinstance(self.features, Fourier) and (self.features.order + 1) ** len(self.low) > MAX_WAVES:
            raise InputError(
                f"a Fourier basis of order {self.features.order} in {len(self.low)} dimensions has more than "
                f"{MAX_WAVES:,} features; lower the order, or leave out features to use tiles."
            )

    @classmethod
    def for_agent(cls, agent: Agent, low: Sequence[float], high: Sequence[float], actions: Labels) -> "Basis":
        if agent.tilings or agent.tiles:
            raise InputError("features takes the place of tiles; leave out tilings and tiles.")
        if isinstance(features := agent.features, np.ndarray):
            raise InputError("continuous observations have no rows for a matrix; give features a function.")
        low, high, clipped = box_within(agent.bounds, low, high)
        if isinstance(features, FeatureFunction):
            size = features.size or features.tabulate(_spread(low, high)[:1]).size
            features, clipped = replace(features, size=size), ()
        return cls(low, high, features, actions, clipped)

    def __len__(self) -> int:
        return self.features.size if isinstance(self.features, FeatureFunction) else len(self.waves)

    def __str__(self) -> str:
        if isinstance(self.features, FeatureFunction):
            return f"{len(self):,} from {self.features}"
        return f"a Fourier basis of order {self.features.order}, {len(self):,} in all{self._clipping}"

    @property
    def n_active(self) -> int:
        return len(self)

    @cached_property
    def waves(self) -> Floats:
        """(features, dimensions + 1): the angular frequencies of each cosine, then its amplitude."""
        if not isinstance(self.features, Fourier):
            return np.zeros(0)
        counts = np.indices((self.features.order + 1,) * len(self.low)).reshape(len(self.low), -1).T
        amplitudes = np.linalg.norm(counts, axis=1).clip(1) ** -0.5
        return np.ascontiguousarray(np.column_stack([np.pi * counts, amplitudes]))

    @cached_property
    def tiling(self) -> Tiling:
        dimensions, width = np.zeros(len(self.low), DIMENSION), np.subtract(self.high, self.low)
        dimensions["low"], dimensions["scale"] = self.low, 1 / np.where(width > 0, width, np.inf)
        return Tiling(Pointer(dimensions), len(self.low), 0, False, Pointer(self.waves))

    def matrix(self, points: Floats) -> Floats:
        """(n, features)"""
        if isinstance(self.features, FeatureFunction):
            return self.features.tabulate(points.copy())
        scaled = ((points - self.low) * self.tiling.dimensions.array["scale"]).clip(0, 1)
        cosines: Floats = np.cos(scaled @ self.waves[:, :-1].T) * self.waves[:, -1]
        return cosines

    def values(self, weights: Floats, points: Floats) -> Floats:
        return self.matrix(points) @ weights

    @cached_property
    def typical(self) -> Floats:
        """(n, features), at points all over the box."""
        return self.matrix(_spread(self.low, self.high))


def _spread(low: Sequence[float], high: Sequence[float]) -> Floats:
    return np.random.default_rng(0).uniform(low, high, (256, len(low)))
