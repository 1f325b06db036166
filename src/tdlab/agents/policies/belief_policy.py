"""A policy that keeps a belief over a model's states, and acts on the α-vector that is best there."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.sparse import csr_array

from tdlab.agents.action_masks import as_mask
from tdlab.agents.features.tabular import Rows
from tdlab.agents.policies.base import BasePolicy, Fallback, check_fallback
from tdlab.agents.policies.belief_filter import BeliefFilter
from tdlab.agents.policies.export import action_column, as_json, label_column
from tdlab.agents.policies.policy_archive import pack_rows, unpack_rows
from tdlab.errors import InputError, check_number
from tdlab.support.archive import Content, checked_array, expect
from tdlab.support.arrays import Bools, Floats, Ints, check_fits
from tdlab.support.csv_writer import as_csv
from tdlab.support.files import PathLike, write_text
from tdlab.support.label_json import pack_labels, unpack_labels
from tdlab.support.labels import Labels, own_copy, quoted

if TYPE_CHECKING:
    import pandas as pd

_MAX_DENSE = 10_000_000
_FILTER_COLUMNS = "action", "observation", "state", "next_state", "probability"


@dataclass(eq=False, repr=False)
class BeliefPolicy(BasePolicy):
    """Call `reset` as each episode begins, and `act` at each step."""

    rows: Rows
    """One for each observation, with the actions that it allows."""
    states: Labels
    filter: BeliefFilter
    vectors: "csr_array[np.float64]"
    """(vectors, states). A vector holds only for beliefs within the states for which it has entries."""
    vector_actions: Ints
    worst_value: float
    """What an exported vector holds for the other states."""

    def __post_init__(self) -> None:
        self.reset()

    def __repr__(self) -> str:
        return f"<BeliefPolicy: {len(self.vector_actions):,} α-vectors over {len(self.states):,} states>"

    @property
    def belief(self) -> Floats | None:
        """(states,): the probability of each state as of the last `act`, or None before the first."""
        return None if self._last_action < 0 else self._belief[:, 0].copy()

    def reset(self, seed: int | None = None) -> None:
        """Forget the episode so far."""
        self._belief, self._last_action = self.filter.before_start, -1
        super().reset(seed)

    def act(self, observation: Any, legal: Any = None, unvisited: Fallback = "random") -> Any:
        """The action for `observation`, both in the problem's own terms. None is seeing nothing yet.

        An observation that the belief rules out restarts it from the states that can show that observation,
        or with `unvisited="raise"` raises InputError. A function given as `unvisited` then picks the action.
        """
        check_fallback(unvisited)
        unseen = observation is None and self._last_action < 0 and len(self.rows) > self.rows.empty
        seen = self.rows.empty if unseen else self.rows.number_of_observation(observation)
        surprised = (
            unvisited != "random" and not self.filter.joint(self._belief, self._last_action, seen).any()
        )
        if surprised and not callable(unvisited):
            raise InputError(
                f"the policy's model rules out observation {quoted(observation)} here; call reset() as each "
                "episode begins, or check that the policy was solved for this problem."
            )
        belief = self.filter.update(self._belief, self._last_action, seen)
        allowed = self.rows.legal[seen] if legal is None else as_mask(legal, self.rows.actions)
        if surprised and callable(unvisited):
            action = self.rows.number_of_action(unvisited(observation))
        else:
            action = int(self.choose(belief, allowed[:, None])[0])
        self._belief, self._last_action = belief, action
        return own_copy(self.rows.actions[action])

    def choose(self, beliefs: Floats, allowed: Bools) -> Ints:
        """The action for each column of (states, beliefs), among those `allowed` in (actions, beliefs)."""
        values, entries = self._matrices
        covered = np.where(allowed[self.vector_actions], entries @ (beliefs > 0).astype(np.float32), -1)
        most = covered.max(axis=0)
        best = np.where(covered == most, values @ beliefs, -np.inf).argmax(axis=0)
        actions: Ints = np.where(most >= 0, self.vector_actions[best], allowed.argmax(axis=0))
        return actions

    def table(self) -> "pd.DataFrame":
        """Each α-vector's action, and its value in each state."""
        import pandas as pd

        table = pd.DataFrame(self._filled(), columns=[action_column("value", state) for state in self.states])
        table.insert(0, "action", label_column(self.rows.actions, self.vector_actions))
        return table

    def to_csv(self) -> str:
        return as_csv(self.table())

    def to_json(self) -> str:
        """The α-vectors, and the probabilities that update a belief. Null is the time before the start."""
        update = self.filter
        content = {
            "format": "tdlab belief policy 1",
            "states": tuple(self.states),
            "actions": tuple(self.rows.actions),
            "observations": (*self.rows.observations, None),
            "vectors": self._filled(),
            "vector_actions": self.vector_actions,
            "update": {name: getattr(update, name) for name in _FILTER_COLUMNS},
        }
        return json.dumps(as_json(content)) + "\n"

    def to_alpha(self) -> str:
        """As pomdp-solve writes its .alpha files: an action's number, a line of values and a blank line."""
        vectors = zip(self.vector_actions.tolist(), self._filled().tolist(), strict=True)
        return "".join(f"{action}\n{' '.join(map(repr, values))}\n\n" for action, values in vectors)

    def export(self, path: PathLike, overwrite: bool = False) -> None:
        """Write a .alpha, .csv or .json file, for use without tdlab."""
        if Path(path).suffix.lower() == ".alpha":
            write_text(path, self.to_alpha(), overwrite)
        else:
            super().export(path, overwrite)

    def _filled(self) -> Floats:
        shape, entries = self.vectors.shape, self.vectors.tocoo()
        check_fits(
            f"a table of {shape[0]:,} α-vectors", 100 * shape[0] * shape[1], "save the policy as .tdlab"
        )
        filled = np.full(shape, self.worst_value)
        filled[entries.coords] = entries.data
        return filled

    @cached_property
    def _matrices(self) -> tuple[Any, Any]:
        """The vectors, and a 1 for each of their entries."""
        values = self.vectors
        entries = csr_array((np.ones(values.nnz, np.float32), values.indices, values.indptr), values.shape)
        dense = values.shape[0] * values.shape[1] < min(_MAX_DENSE, 10 * values.nnz + 10_000)
        return (values.toarray(), entries.toarray()) if dense else (values, entries)

    def _pack(self) -> Content:
        vectors = self.vectors
        return {
            "rows": pack_rows(self.rows),
            "states": pack_labels(self.states),
            "filter": {name: getattr(self.filter, name) for name in _FILTER_COLUMNS},
            "vectors": vectors.data,
            "indices": vectors.indices.astype(np.int64),
            "indptr": vectors.indptr.astype(np.int64),
            "vector_actions": self.vector_actions,
            "worst_value": self.worst_value,
        }

    @classmethod
    def _unpack(cls, content: Content) -> "BeliefPolicy":
        rows = unpack_rows(content["rows"])
        states = unpack_labels(content["states"])
        saved = content["filter"]
        probability = checked_array(saved["probability"], np.float64, None)
        expect((probability > 0) & (probability <= 1 + 1e-9), "a probability is not from 0 to 1")
        expect(len(rows) >= rows.empty and len(states), "its rows do not fit")
        limits = len(rows.actions) + 1, len(rows), len(states), len(states)
        columns = saved["action"] + 1, saved["observation"], saved["state"], saved["next_state"]
        for column, limit in zip(columns, limits, strict=True):
            checked_array(column, np.int64, len(probability), below=limit)
        actions = checked_array(content["vector_actions"], np.int64, None, below=len(rows.actions))
        values = checked_array(content["vectors"], np.float64, None)
        expect(len(actions) and np.isfinite(values).all(), "an α-vector is missing or not finite")
        indices = checked_array(content["indices"], np.int64, len(values), below=len(states))
        indptr = checked_array(content["indptr"], np.int64, len(actions) + 1, below=len(values) + 1)
        expect(np.diff(indptr) >= 0, "its α-vectors are out of order")
        vectors = csr_array((values, indices, indptr), (len(actions), len(states)))
        update = BeliefFilter(len(states), *(saved[name] for name in _FILTER_COLUMNS))
        worst_value = check_number("worst_value", content["worst_value"])
        return cls(rows, states, update, vectors, actions, worst_value)
