"""A table given by assignments with wildcards, of which the last to cover a cell wins.

Wildcards are never spread over a whole table: cells are looked up, and only non-zero ones are listed.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from tdlab.formats.pomdp.lexer import ALL
from tdlab.problems.build_model import check_model_fits
from tdlab.support.arrays import Floats, Ints

IDENTITY, RESET = -1.0, -2.0
"""What a rule holds in place of a probability, where that varies along the row."""


def check_outcomes_fit(name: str, count: float) -> None:
    check_model_fits(name, int(count), "give fewer states, or rows with fewer non-zero entries")


class Rules:
    """The assignments to T, O or R. A rule's position, that of its word in the file, is also its rank."""

    def __init__(self, name: str, shape: tuple[int, ...]) -> None:
        self.name, self.shape = name, shape
        self._fields: list[int] = []
        self._values: list[float] = []
        self._positions: list[int] = []

    def assign(self, cell: list[int], value: float, position: int) -> None:
        self._fields += cell
        self._values.append(value)
        self._positions.append(position)

    def assign_block(self, head: list[int], values: list[float], position: int) -> None:
        """Set a row or a matrix, whose first value is the word at `position`."""
        block = np.array(values)
        self.assign(head + [ALL] * (len(self.shape) - len(head)), 0.0, position - 1)
        filled = np.flatnonzero(block)
        cells = np.empty((len(filled), len(self.shape)), np.int64)
        cells[:, : len(head)] = head
        cells[:, len(head) :] = np.transpose(np.unravel_index(filled, self.shape[len(head) :]))
        self._fields += cells.ravel().tolist()
        self._values += block[filled].tolist()
        self._positions += (position + filled).tolist()

    def look_up(self, *cells: Ints) -> tuple[Floats, Ints]:
        """The value and the position of the last rule for each cell; 0 and -1 where there is none.

        Given all fields but the last, this finds the last rule that covers each whole row.
        """
        value, position = np.zeros(len(cells[0])), np.full(len(cells[0]), -1)
        for fixed, fields, values, positions in self._by_pattern:
            if fixed and fixed[-1] >= len(cells):
                continue
            keys = _keys(
                [np.concatenate([fields[:, axis], cells[axis]]) for axis in fixed],
                [self.shape[axis] for axis in fixed],
                len(fields) + len(value),
            )
            known, wanted = keys[: len(fields)], keys[len(fields) :]
            rule = np.searchsorted(known, wanted).clip(max=len(known) - 1)
            wins = (known[rule] == wanted) & (positions[rule] > position)
            value[wins], position[wins] = values[rule[wins]], positions[rule[wins]]
        return value, position

    def probabilities(self, start: Floats) -> tuple[Ints, Ints, Floats, Ints]:
        """The non-zero cells of T or O in order: row (action · states + state), column, value, position."""
        _, n_states, n_columns = self.shape
        keys = np.sort(np.concatenate([self._from_whole_rows(start), *self._from_single_columns()]))
        row, column = np.divmod(keys[np.diff(keys, prepend=-1) > 0], n_columns)
        action, state = np.divmod(row, n_states)
        value, position = self.look_up(action, state, column)
        identity, reset = value == IDENTITY, value == RESET
        value[identity] = (state == column)[identity]
        value[reset] = start[column[reset]]
        kept = value > 0
        return row[kept], column[kept], value[kept], position[kept]

    def _from_whole_rows(self, start: Floats) -> Ints:
        n_actions, n_states, n_columns = self.shape
        value, _ = self.look_up(*np.divmod(np.arange(n_actions * n_states), n_states))
        starts = np.flatnonzero(start)
        counts = np.select([value == IDENTITY, value == RESET, value > 0], [1, len(starts), n_columns])
        check_outcomes_fit(self.name, counts.sum(dtype=np.float64))
        row = np.repeat(np.arange(len(counts)), counts)
        column = np.arange(len(row)) - (np.cumsum(counts) - counts)[row]
        identity, reset = value[row] == IDENTITY, value[row] == RESET
        column[identity] = row[identity] % n_states
        column[reset] = starts[column[reset]]
        keys: Ints = row * n_columns + column
        return keys

    def _from_single_columns(self) -> list[Ints]:
        n_actions, n_states, n_columns = self.shape
        keys = []
        for fixed, fields, values, _ in self._by_pattern:
            if 2 in fixed:
                action, state, column = fields[values > 0].T[:, :, None, None]
                each = (1 if 0 in fixed else n_actions) * (1 if 1 in fixed else n_states)
                check_outcomes_fit(self.name, len(column) * each)
                action = action if 0 in fixed else np.arange(n_actions)[:, None]
                state = state if 1 in fixed else np.arange(n_states)
                keys.append(((action * n_states + state) * n_columns + column).ravel())
        return keys

    @cached_property
    def _by_pattern(self) -> list[tuple[list[int], Ints, Floats, Ints]]:
        """For each choice of fields that are not wildcards: its rules that still stand, sorted by cell."""
        fields = np.array(self._fields, np.int64).reshape(-1, len(self.shape))
        values, positions = np.array(self._values), np.array(self._positions)
        patterns = (fields != ALL) @ (1 << np.arange(len(self.shape)))
        groups = []
        for pattern in np.flatnonzero(np.bincount(patterns)):
            fixed = [axis for axis in range(len(self.shape)) if pattern >> axis & 1]
            rules = np.flatnonzero(patterns == pattern)[::-1]
            keys = _keys([fields[rules, axis] for axis in fixed], [self.shape[a] for a in fixed], len(rules))
            rules = rules[np.unique(keys, return_index=True)[1]]
            groups.append((fixed, fields[rules], values[rules], positions[rules]))
        return groups


def _keys(fields: Sequence[Ints], sizes: Sequence[int], count: int) -> Ints:
    """One number for each of `count` cells, ordered as the cells are."""
    keys, bound = np.zeros(count, np.int64), 1
    for field, size in zip(fields, sizes, strict=True):
        if bound * size >= 2**63:
            keys, bound = np.unique(keys, return_inverse=True)[1], count
        keys, bound = keys * size + field, bound * size
    return keys
