"""What each row of a table stands for: an observation, or the last few."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tdlab.support.arrays import Bools, Floats, Ints, check_fits
from tdlab.support.labels import Labels, Numbering, as_text
from tdlab.support.paired_labels import bits_of

EMPTY = "∅"
"""How the time before an episode's start is shown. In a row's label it is None."""
_BYTES_PER_PAIR = 32
"""The least that learning takes."""


@dataclass(frozen=True, eq=False)
class Rows:
    """The rows of Q. Each is a history of `memory` symbols, oldest first.

    A symbol is an observation's number, or `len(observations)` for the time before the start. With
    `remember_actions`, it also holds the action that led to the observation: see `symbol`.
    """

    observations: Labels
    actions: Labels
    histories: Ints
    """(rows, memory)"""
    legal: Bools
    """(rows, actions)"""
    remember_actions: bool = False

    @classmethod
    def plain(cls, observations: Labels, actions: Labels, legal: Bools | None = None) -> "Rows":
        """One row for each observation, in order."""
        check_fits(
            f"a table of {len(observations):,} observations and {len(actions):,} actions",
            len(observations) * (8 + _BYTES_PER_PAIR * len(actions)),
            "use fewer",
        )
        if legal is None:
            legal = np.ones((len(observations), len(actions)), np.bool_)
        return cls(observations, actions, np.arange(len(observations))[:, None], legal)

    def __len__(self) -> int:
        return len(self.histories)

    @property
    def memory(self) -> int:
        return int(self.histories.shape[1])

    @property
    def bits(self) -> int:
        """The agent's memory bits. With any, an observation or an action is a pair (label, setting)."""
        return bits_of(self.actions)

    @property
    def remembers(self) -> bool:
        """Whether a row is more than one observation."""
        return self.memory > 1 or self.remember_actions or self.bits > 0

    @cached_property
    def all_legal(self) -> bool:
        return bool(self.legal.all())

    @property
    def uniform(self) -> Floats:
        """(rows, actions): the probabilities that make every legal action equally likely."""
        shares: Floats = self.legal / self.legal.sum(axis=1, keepdims=True)
        return shares

    @property
    def empty(self) -> int:
        """The symbol for the time before the start."""
        return len(self.observations)

    @property
    def action_stride(self) -> int:
        """How far apart the symbols of one observation are from one action to the next."""
        return self.empty + 1 if self.remember_actions else 0

    def symbol(self, observation: Any, action: Any = -1) -> Any:
        """The symbol for `observation` after `action` (numbers or arrays; -1 at an episode's start)."""
        return observation + (action + 1) * self.action_stride

    @cached_property
    def labels(self) -> Labels:
        """The rows in the user's terms: an observation, or with memory a tuple of them, oldest first.

        With `remember_actions`, each observation is a pair (the action before it, the observation).
        """
        names = {symbol: self._name(symbol) for symbol in np.unique(self.histories).tolist()}
        if self.memory == 1:
            return tuple(names[symbol] for symbol in self.histories[:, 0].tolist())
        return tuple(tuple(names[symbol] for symbol in history) for history in self.histories.tolist())

    @cached_property
    def texts(self) -> tuple[str, ...]:
        """The rows as text, such as "∅ → left", or "∅ → [north] left" where actions are remembered."""
        texts = {symbol: self._text(symbol) for symbol in np.unique(self.histories).tolist()}
        return tuple(" → ".join(texts[symbol] for symbol in history) for history in self.histories.tolist())

    @cached_property
    def suffix_rows(self) -> Ints:
        """(rows, memory): for backoff, each history's own row, then a further row for each shorter suffix."""
        columns, taken, suffix = [np.arange(len(self))], len(self), np.zeros(len(self), np.int64)
        for symbols in self.histories.T[:0:-1]:
            distinct, suffix = np.unique(suffix * (symbols.max() + 1) + symbols, return_inverse=True)
            columns.insert(1, taken + suffix)
            taken += len(distinct)
        return np.column_stack(columns)

    @cached_property
    def number_of_history(self) -> dict[tuple[int, ...], int]:
        return {tuple(history): row for row, history in enumerate(self.histories.tolist())}

    @cached_property
    def number_of_observation(self) -> Numbering:
        return Numbering("observation", self.observations)

    @cached_property
    def number_of_action(self) -> Numbering:
        return Numbering("action", self.actions)

    def legal_on_seeing(self, observation: Any) -> Bools:
        """What the rows that end in an observation allow, for one number or an array of them."""
        allowed: Bools = self._legal_by_observation[observation]
        return allowed

    @cached_property
    def _legal_by_observation(self) -> Bools:
        legal = np.ones((self.empty + 1, len(self.actions)), np.bool_)
        legal[self.histories[:, -1] % (self.empty + 1)] = self.legal
        return legal

    def _parts(self, symbol: int) -> tuple[Any, Any]:
        action, observation = divmod(symbol, self.empty + 1)
        return (
            self.actions[action - 1] if action else None,
            None if observation == self.empty else self.observations[observation],
        )

    def _name(self, symbol: int) -> Any:
        return self._parts(symbol) if self.remember_actions else self._parts(symbol)[1]

    def _text(self, symbol: int) -> str:
        action, observation = self._parts(symbol)
        seen = EMPTY if observation is None else as_text(observation)
        return seen if action is None else f"[{as_text(action)}] {seen}"
