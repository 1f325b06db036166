"""The sparse T and O tables of the format, which reading and writing share."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tdlab.support.arrays import Bools, Floats, Ints
from tdlab.support.ragged import spread


@dataclass(frozen=True, eq=False)
class ProbabilityTable:
    """The non-zero cells of T or O, sorted by row (action · states + state) and then by column."""

    shape: tuple[int, ...]
    """(actions, states, columns)"""
    row: Ints
    column: Ints
    probability: Floats

    @property
    def cells(self) -> tuple[Ints, Ints, Floats]:
        return self.row, self.column, self.probability

    @cached_property
    def counts(self) -> Ints:
        return np.bincount(self.row, minlength=self.shape[0] * self.shape[1])

    @property
    def is_identity(self) -> bool:
        return bool((self.column == self.row % self.shape[1]).all())

    @property
    def depends_on_action(self) -> bool:
        n_actions = self.shape[0]
        counts = self.counts.reshape(n_actions, -1)
        if (counts != counts[0]).any():
            return True
        columns, probabilities = self.column.reshape(n_actions, -1), self.probability.reshape(n_actions, -1)
        return bool((columns != columns[0]).any() or np.ptp(probabilities, axis=0).max() > 1e-12)

    def of_rows(self, rows: Ints) -> tuple[Ints, Ints, Floats]:
        """Every cell of each of `rows`: which of them it is in, its column and its probability."""
        entry, cell = spread(np.append(0, np.cumsum(self.counts)), rows)
        return entry, self.column[cell], self.probability[cell]

    def staying_in(self, states: Bools) -> "ProbabilityTable":
        """T with each of `states` leading only to itself."""
        state = self.row % self.shape[1]
        kept = ~states[state] | (np.diff(self.row, prepend=-1) > 0)
        column = np.where(states[state], state, self.column)
        probability = np.where(states[state], 1.0, self.probability)
        return ProbabilityTable(self.shape, self.row[kept], column[kept], probability[kept])
