"""A policy over continuous observations."""

import json
import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from tdlab.agents.action_masks import as_mask
from tdlab.agents.exploration import epsilon_greedy, softmax
from tdlab.agents.features.basis import Basis
from tdlab.agents.features.coder import Coder
from tdlab.agents.features.feature_maps import with_function
from tdlab.agents.features.tile_coder import TileCoder
from tdlab.agents.policies import batches
from tdlab.agents.policies.base import BasePolicy, Fallback, check_fallback, fall_back
from tdlab.agents.policies.export import as_json
from tdlab.agents.policies.policy_archive import pack_coder, unpack_coder
from tdlab.errors import InputError, check_number
from tdlab.support.archive import Content, checked_array, expect, read_archive
from tdlab.support.arrays import Floats, Ints
from tdlab.support.files import PathLike
from tdlab.support.labels import own_copy


@dataclass(eq=False, repr=False)
class TilePolicy(BasePolicy):
    """ε-greedy, or softmax, on a Q that is linear in features: the tiles that s falls in, or a basis."""

    coder: Coder
    weights: Floats
    """(rows, actions)"""
    epsilon: float = 0.0
    temperature: float | None = None
    visits: Ints | None = None
    """(rows, actions): how often learning tried each action in each tile. A basis has none."""

    def __repr__(self) -> str:
        return f"<TilePolicy: {len(self.coder.actions):,} actions on {self.coder}>"

    def action_values(self, observations: Any) -> Floats:
        """(n, actions) from (n, dimensions)."""
        return self.coder.values(self.weights, self.coder.points(observations))

    def visits_near(self, observations: Any) -> Ints | None:
        """(n, tilings): how often learning acted in each tile of each observation, if that is known."""
        if self.visits is None or not isinstance(self.coder, TileCoder):
            return None
        counts: Ints = self.visits[self.coder.active_rows(observations)].sum(axis=2)
        return counts

    def act(self, observation: Any, legal: Any = None, unvisited: Fallback = "random") -> Any:
        """As `Policy.act`. An observation is unvisited if learning never acted in any of its tiles."""
        check_fallback(unvisited)
        if self._is_batch(observation):
            return self._act_on_many(observation, legal, unvisited)
        point = self.coder.points(observation, single=True)
        if unvisited != "random" and (visits := self.visits_near(point)) is not None and not visits.any():
            return fall_back(unvisited, observation)
        q = self.coder.values(self.weights, point)[0]
        if legal is not None:
            q[~as_mask(legal, self.coder.actions)] = np.nan
        return own_copy(self.coder.actions[self._draw(self._probabilities(q))])

    def to_json(self) -> str:
        """All that is needed to find an observation's features and add up their weights."""
        coder, content = self.coder, dict[str, Any](format="tdlab tile policy 1")
        content |= {"actions": tuple(coder.actions), "epsilon": self.epsilon, "temperature": self.temperature}
        if isinstance(coder, Basis):
            content |= {"format": "tdlab linear policy 1", "features": str(coder.features)}
            if coder.waves.size:
                content |= {"low": coder.low, "high": coder.high}
                content |= {"frequencies": coder.waves[:, :-1], "amplitudes": coder.waves[:, -1]}
            return json.dumps(as_json(content | {"weights": self.weights})) + "\n"
        dimensions = coder.tiling.dimensions.array
        names = dimensions.dtype.names or ()
        content |= {
            "tilings": coder.n_active,
            "hashed": coder.tiling.hashed,
            "dimensions": [dict(zip(names, values, strict=True)) for values in dimensions.tolist()],
            "weights": self.weights,
            "visited": None if self.visits is None else self.visits.any(axis=1),
        }
        return json.dumps(as_json(content)) + "\n"

    def to_csv(self) -> str:
        raise InputError("a policy over continuous observations has no table of states; export it as .json.")

    @classmethod
    def load(cls, path: PathLike, features: Any = None) -> Self:
        """The policy in a file that `save` wrote. It holds no code, so give any function of `features`."""
        with read_archive(path, "policy") as content:
            policy = cls._unpack(content) if "tiles" in content else None
        if policy is None:
            raise InputError(f"{path} holds a table, not tiles; read it with Policy.load.")
        if features is not None and isinstance(basis := policy.coder, Basis):
            policy.coder = replace(basis, features=with_function(basis.features, features))
        return policy

    def _probabilities(self, q: Floats) -> Floats:
        return epsilon_greedy(q, self.epsilon) if self.temperature is None else softmax(q, self.temperature)

    def _is_batch(self, observations: Any) -> bool:
        """One observation may have any shape, so a batch is known by its size."""
        if not isinstance(observations, np.ndarray | list):
            return hasattr(observations, "columns")
        shape = np.asarray(observations, object if isinstance(observations, list) else None).shape
        return len(shape) > 1 and math.prod(shape[1:]) == len(self.coder.low)

    def _act_on_many(self, observations: Any, legal: Any, unvisited: Fallback) -> Any:
        points = np.asarray(observations)
        points = points.reshape(len(points), math.prod(points.shape[1:]))
        if legal is None and unvisited == "random":
            chosen = self._draw_many(self._probabilities(self.action_values(points)))
            return batches.like(observations, self.coder.actions, chosen)
        each = zip(points, batches.legal_for_each(legal, len(points)), strict=True)
        actions = [self.act(point, mask, unvisited) for point, mask in each]
        return batches.like(observations, actions, np.arange(len(points)))

    def _pack(self) -> Content:
        return {
            "visits": None if self.visits is None else np.asarray(self.visits, np.int64),
            "epsilon": self.epsilon,
            "temperature": self.temperature,
            "tiles": pack_coder(self.coder),
            "weights": self.weights,
        }

    @classmethod
    def _unpack(cls, content: Content) -> Self:
        coder, temperature, visits = unpack_coder(content["tiles"]), content["temperature"], content["visits"]
        shape = len(coder), len(coder.actions)
        weights = checked_array(content["weights"], np.float64, *shape)
        expect(~np.isnan(weights), "a weight is not a number")
        return cls(
            coder,
            weights,
            check_number("epsilon", content["epsilon"], 0, 1),
            None if temperature is None else check_number("temperature", temperature, 0),
            None if visits is None else checked_array(visits, np.int64, *shape),
        )
