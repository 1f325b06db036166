"""A policy: the probability of each action in each row."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from tdlab.agents.action_masks import as_mask
from tdlab.agents.exploration import epsilon_greedy, greedy_actions
from tdlab.agents.features.tabular import Rows
from tdlab.agents.policies import batches, export
from tdlab.agents.policies.base import BasePolicy, Fallback, check_fallback, fall_back
from tdlab.agents.policies.linear_policy import TilePolicy
from tdlab.agents.policies.policy_archive import pack_rows, unpack_rows
from tdlab.errors import InputError
from tdlab.support.archive import Content, checked_array, expect, read_archive
from tdlab.support.arrays import Bools, Floats, Ints
from tdlab.support.csv_writer import as_csv
from tdlab.support.files import PathLike
from tdlab.support.labels import Labels, Numbering, as_key, own_copy
from tdlab.support.paired_labels import without_bits

if TYPE_CHECKING:
    import pandas as pd

_UNKNOWN = -1
"""The symbol of an observation or action that the policy has no name for. It is in no row."""


@dataclass(eq=False, repr=False)
class Policy(BasePolicy):
    """Call `reset` as each episode begins, and `act` at each step."""

    rows: Rows
    probabilities: Floats
    """(rows, actions)"""
    q: Floats | None = None
    """The action values that it came from, if any."""
    visits: Ints | None = None
    """(rows, actions): how often learning tried each pair, if the policy was learned."""
    tie_break: Ints | Callable[["Policy"], Ints] | None = None
    """(rows,): a choice among tied actions that loses no value, or -1; or a function that finds them."""

    def __post_init__(self) -> None:
        self.reset()

    def __repr__(self) -> str:
        memory = f", memory {self.rows.memory}" if self.rows.memory > 1 else ""
        memory += f", memory_bits={self.rows.bits}" if self.rows.bits else ""
        unvisited = f", {self.unvisited.sum():,} unvisited" if self.unvisited.any() else ""
        return f"<Policy: {len(self.rows):,} rows{unvisited}, {len(self.rows.actions):,} actions{memory}>"

    @property
    def unvisited(self) -> Bools:
        """The rows in which learning never acted, so that what the policy does there means nothing."""
        return np.zeros(len(self.rows), np.bool_) if self.visits is None else self.visits.sum(axis=1) == 0

    @property
    def v(self) -> Floats | None:
        """(rows,): the mean of `q` under this policy."""
        if self.q is None:
            return None
        v: Floats = (self.probabilities * np.where(self.probabilities > 0, self.q, 0)).sum(axis=1)
        return v

    @property
    def likeliest(self) -> Bools:
        """(rows, actions)"""
        return greedy_actions(self.probabilities, 1e-9)

    @property
    def actions(self) -> Ints:
        """(rows,): the number of one action for each row, exploration aside.

        It is -1 where the policy draws among several, and none is known to do as well alone.
        """
        drawn = self.probabilities > 0 if self.q is None else self.likeliest
        actions = np.where((drawn.sum(axis=1) == 1) | self.unvisited, drawn.argmax(axis=1), -1)
        if self.tie_break is None:
            return actions
        chosen = self.tie_break(self) if callable(self.tie_break) else self.tie_break
        # The probabilities may have been edited since.
        draws = np.count_nonzero(self.probabilities, axis=1) > 1
        holds = np.where(chosen < 0, draws, drawn[np.arange(len(chosen)), chosen])
        return np.where(holds, chosen, actions)

    def reset(self, seed: int | None = None) -> None:
        """Forget the episode so far. A seed also restarts the policy's own generator, which begins at 0."""
        self._history = (self.rows.empty,) * self.rows.memory
        self._last_action: int | None = -1
        self._bits = 0
        super().reset(seed)

    def act(self, observation: Any, legal: Any = None, unvisited: Fallback = "random") -> Any:
        """The action for `observation`, both in the problem's own terms. None is seeing nothing yet.

        `legal` is a mask, or a set of actions. `unvisited` says what to do where learning never
        acted: "random" goes by the untrained row, "raise" raises InputError, and a function is asked for
        the action, as it also is for an observation that the policy has no name for.

        An array, a list, a Series or a DataFrame of observations gives the actions of each in turn.
        """
        check_fallback(unvisited)
        if not isinstance(observation, int | str | tuple):
            known = without_bits(self.rows.observations)
            observation = batches.by_titles(observation, known)
            if (batch := batches.as_batch(observation, known)) is not None:
                return batches.like(observation, *self._act_on_many(batch, legal, unvisited))
        return (self._act_with_bits if self.rows.bits else self._act)(observation, legal, unvisited)

    def table(self) -> "pd.DataFrame":
        """Each row's observation, its one action (see `actions`), visits, probabilities and Q."""
        return self._table(for_file=False)

    def to_csv(self) -> str:
        """`table` as text. A name that a spreadsheet would run as a formula gets an apostrophe before it."""
        return as_csv(self._table(for_file=True))

    def to_json(self) -> str:
        numbers = self._visit_columns() | {"probabilities": self.probabilities}
        numbers |= {} if self.q is None else {"q": self.q}
        return export.table_json(self.rows, self._label_columns(for_file=True), numbers)

    @staticmethod
    def load(path: PathLike) -> Any:
        """The policy, of whatever kind, in a file that `save` wrote."""
        with read_archive(path, "policy") as content:
            if "plan" in content:
                from tdlab.agents.policies.plan import Plan

                return Plan._unpack(content)
            if "vectors" in content:
                from tdlab.agents.policies.belief_policy import BeliefPolicy

                return BeliefPolicy._unpack(content)
            return (TilePolicy if "tiles" in content else Policy)._unpack(content)

    def _act_with_bits(self, observation: Any, legal: Any, unvisited: Fallback) -> Any:
        """A function that is fallen back on leaves the bits as they are."""
        rows, bits = self.rows, self._bits
        if legal is not None:
            legal = np.tile(as_mask(legal, without_bits(rows.actions)), 2**rows.bits)
        try:
            seen = rows.observations[bits * (rows.empty >> rows.bits) + self._plain_number(observation)]
        except InputError:
            if observation is not None and not callable(unvisited):
                raise
            seen = None if observation is None else (observation, bits)
        fallback = (lambda _: (unvisited(observation), bits)) if callable(unvisited) else unvisited
        action, self._bits = self._act(seen, legal, fallback)
        return action

    @cached_property
    def _plain_number(self) -> Numbering:
        return Numbering("observation", without_bits(self.rows.observations))

    def _act(self, observation: Any, legal: Any, unvisited: Fallback) -> Any:
        history = (*self._history[1:], self._symbol(observation, strict=not callable(unvisited)))
        row = self._row(history)
        if unvisited == "random" or (row is not None and (self.visits is None or self.visits[row].any())):
            self._last_action = self._draw(self._weights(row, history[-1], legal))
            action = own_copy(self.rows.actions[self._last_action])
        else:
            action = fall_back(unvisited, observation, " after this history" if self.rows.remembers else "")
            try:
                self._last_action = self.rows.number_of_action(action)
            except InputError:
                self._last_action = None
        self._history = history
        return action

    def _act_on_many(self, batch: list[Any], legal: Any, unvisited: Fallback) -> tuple[Labels, Ints]:
        """Actions, and the choice among them for each observation."""
        if legal is None and unvisited == "random" and not self.rows.remembers:
            observations = [batches.by_titles(one, self.rows.observations) for one in batch]
            keys = [as_key(observation) for observation in observations]
            examples = dict(zip(keys, observations, strict=True))
            row_of = {key: self._row((self._symbol(one, strict=True),)) for key, one in examples.items()}
            if None not in row_of.values():
                rows = np.array([row_of[key] for key in keys], np.int64)
                return self.rows.actions, self._draw_many(self.probabilities[rows])
        each = zip(batch, batches.legal_for_each(legal, len(batch)), strict=True)
        return [self.act(observation, mask, unvisited) for observation, mask in each], np.arange(len(batch))

    def _table(self, for_file: bool) -> "pd.DataFrame":
        import pandas as pd

        labelled = self._label_columns(for_file).items()
        columns = {title: export.label_column(*column) for title, column in labelled} | self._visit_columns()
        for title, values in (("probability", self.probabilities), ("q", self.q)):
            if values is not None:
                titles = (export.action_column(title, action) for action in self.rows.actions)
                columns |= zip(titles, np.asarray(values).T, strict=True)
        if export.EXPORTED_ACTION in columns:  # it is of no use to a reader, so it goes last
            columns[export.EXPORTED_ACTION] = columns.pop(export.EXPORTED_ACTION)
        return pd.DataFrame(columns)

    def _label_columns(self, for_file: bool) -> export.LabelColumns:
        actions = self.actions
        columns = export.history_columns(self.rows) | {"action": (self.rows.actions, actions)}
        if for_file and ((actions >= 0) & (actions != self.probabilities.argmax(axis=1))).any():
            columns[export.EXPORTED_ACTION] = columns["action"]
        return export.with_bits_apart(columns)

    def _visit_columns(self) -> dict[str, np.ndarray]:
        return {} if self.visits is None else {"visited": ~self.unvisited, "visits": self.visits.sum(axis=1)}

    def _pack(self) -> Content:
        return {
            "visits": None if self.visits is None else np.asarray(self.visits, np.int64),
            "rows": pack_rows(self.rows),
            "probabilities": np.asarray(self.probabilities, np.float64),
            "q": None if self.q is None else np.asarray(self.q, np.float64),
            "tie_break": None if self.tie_break is None else np.asarray(self.actions, np.int64),
        }

    @staticmethod
    def _unpack(content: Content) -> "Policy":
        rows = unpack_rows(content["rows"])
        shape, q, visits, chosen = rows.legal.shape, content["q"], content["visits"], content.get("tie_break")
        probabilities = checked_array(content["probabilities"], np.float64, *shape)
        expect((probabilities >= 0) & (probabilities <= 1 + 1e-9), "a probability is not from 0 to 1")
        expect(probabilities.any(axis=1), "a row has no action")
        if chosen is not None:
            checked_array(chosen + 1, np.int64, shape[0], below=shape[1] + 1)
        return Policy(
            rows,
            probabilities,
            None if q is None else checked_array(q, np.float64, *shape),
            None if visits is None else checked_array(visits, np.int64, *shape),
            chosen,
        )

    def _symbol(self, observation: Any, strict: bool) -> int:
        try:
            seen = self.rows.number_of_observation(observation)
        except InputError:
            if observation is not None:
                if strict:
                    raise
                return _UNKNOWN
            seen = self.rows.empty
        if not self.rows.remember_actions:
            return seen
        return _UNKNOWN if self._last_action is None else int(self.rows.symbol(seen, self._last_action))

    def _row(self, history: tuple[int, ...]) -> int | None:
        symbol, rows = history[0], self.rows
        # Most tables have a row for each observation, and then no index of the rows is needed.
        if len(history) == 1 and 0 <= symbol < len(rows) and rows.histories[symbol, 0] == symbol:
            return symbol
        return rows.number_of_history.get(history)

    def _weights(self, row: int | None, symbol: int, legal: Any) -> Floats:
        """Weights for the actions. A history with no row may do whatever its last observation allows."""
        if row is None:
            stride = self.rows.empty + 1
            alike = self.rows.legal[self.rows.histories[:, -1] % stride == symbol % stride]
            allowed = alike.any(axis=0) | (len(alike) == 0)
            weights, q = allowed / allowed.sum(), None
        else:
            weights, q = self.probabilities[row], None if self.q is None else self.q[row]
        return weights if legal is None else within_mask(weights, q, as_mask(legal, self.rows.actions))


def within_mask(weights: Floats, q: Floats | None, allowed: Bools) -> Floats:
    """Weights for the legal actions alone. An ε-greedy row stays ε-greedy, on the best that is left."""
    kept: Floats = weights * allowed
    if not weights[~allowed].any():
        return kept
    if q is not None and not np.isnan(q[allowed]).all():
        known = weights[~np.isnan(q)]
        epsilon = known.min() * len(known)
        if not kept.any() or np.allclose(weights, epsilon_greedy(q, epsilon)):
            return epsilon_greedy(np.where(allowed, q, np.nan), epsilon)
    return kept if kept.any() else allowed / 1.0
