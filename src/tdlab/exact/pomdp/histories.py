"""The histories that can occur in a model, and which follows which.

Histories grow one symbol at a time. Each has a support: the states in which it can leave the agent. What
can be seen next depends on the support alone, and many histories share one, so each is followed only once.
"""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tdlab.agents.features.tabular import Rows
from tdlab.errors import InputError, check_count, check_flag
from tdlab.problems.model import Model
from tdlab.support.arrays import Bools, Ints
from tdlab.support.caching import weak_cache
from tdlab.support.ragged import distinct_rows, spread

if TYPE_CHECKING:
    from scipy.sparse import csr_array

MAX_MEMORY = 1_000
MAX_HISTORIES = 2_000_000
MAX_ENTRIES = 50_000_000
"""The most symbols in all histories together, and the most states in all supports together."""


@dataclass(frozen=True, eq=False)
class Histories:
    """The next row is `successors[offsets[row] + rows.symbol(observation, action)]`.

    Row `len(rows)` is the time before the start, with action -1. Only steps that can occur and do not end
    the episode may be looked up: the rows' slices of `successors` overlap.
    """

    rows: Rows
    offsets: NDArray[np.uint32]
    successors: NDArray[np.uint32]
    n_pairs: tuple[int, ...] = ()
    """With memory: about how many pairs of a history and a state can occur, for each length from 1."""


@dataclass(frozen=True, eq=False, kw_only=True)
class ControllerRows(Rows):
    """The nodes of a finite-state controller, each labelled by its last symbol, with their own table."""

    offsets: NDArray[np.uint32]
    successors: NDArray[np.uint32]


def histories_of(model: Model, rows: Rows) -> Histories:
    """The model's own table for rows of this kind."""
    if isinstance(rows, ControllerRows):
        return Histories(rows, rows.offsets, rows.successors)
    return histories(model, rows.memory, rows.remember_actions)


class _Level(NamedTuple):
    """The histories of one length, in dictionary order. Prefix and suffix number those one shorter."""

    prefix: Ints
    symbol: Ints
    suffix: Ints
    support: Ints


def histories(model: Model, memory: int = 1, remember_actions: bool = False) -> Histories:
    """The rows of an agent that remembers `memory` observations, with the table that steps through them.

    With memory 1 and no actions, a row's number is its symbol, and every observation has a row.
    """
    key = check_count("memory", memory, 1, MAX_MEMORY), check_flag("remember_actions", remember_actions)
    return _memoryless(model) if key == (1, False) else _with_memory(model, *key)


@weak_cache
def _memoryless(model: Model) -> Histories:
    count = model.n_observations + model.starts_unseen
    rows = Rows(model.observations, model.actions, np.arange(count)[:, None], _legal_on_seeing(model)[:count])
    return Histories(rows, np.zeros(count + 1, np.uint32), np.arange(count, dtype=np.uint32))


def _legal_on_seeing(model: Model) -> Bools:
    """(observations + 1, actions)"""
    legal = np.ones((model.n_observations + 1, model.n_actions), np.bool_)
    if not model.hidden:
        legal[:-1] = model.legal
    elif not model.legal.all():
        goes_on = ~model.outcomes.terminated
        legal[model.outcomes.observation[goes_on]] = model.legal[model.outcomes.next_state[goes_on]]
        legal[model.starts.observation] = model.legal[model.starts.state]
    return legal


@weak_cache
def _with_memory(model: Model, memory: int, remember_actions: bool) -> Histories:
    alphabet = replace(histories(model).rows, remember_actions=remember_actions)
    width = alphabet.symbol(alphabet.empty, model.n_actions - 1) + 1
    levels, n_pairs = _grow(model, alphabet, memory, width)
    last = levels[-1]

    symbols = np.empty((memory, len(last.symbol)), np.int64)
    history = np.arange(len(last.symbol))
    for position in reversed(range(memory)):
        symbols[position], history = levels[position].symbol[history], levels[position].prefix[history]
    blank = (symbols == alphabet.empty).all(axis=0)
    is_row = ~blank | model.starts_unseen
    legal = _legal_on_seeing(model)[last.symbol[is_row] % (alphabet.empty + 1)]
    rows = replace(alphabet, histories=symbols.T[is_row], legal=legal)

    # The rows that can follow a history are those whose prefix is its suffix.
    n_prefixes = len(levels[-2].symbol) if memory > 1 else 1
    prefix, symbol = last.prefix[is_row], last.symbol[is_row]
    offsets = _offsets(np.searchsorted(prefix, np.arange(n_prefixes + 1)), symbol, width)
    successors = np.zeros(offsets.max() + width, np.uint32)
    successors[offsets[prefix] + symbol] = np.arange(len(rows))
    suffix = np.concatenate([last.suffix[is_row], last.suffix[blank]])
    return Histories(rows, offsets[suffix].astype(np.uint32), successors, tuple(n_pairs))


def _offsets(indptr: Ints, symbol: Ints, width: int) -> Ints:
    """Where each prefix's slice begins: side by side if that wastes little, otherwise overlapping."""
    n_prefixes = len(indptr) - 1
    if n_prefixes * width <= max(4 * len(symbol), 2**16):
        return np.arange(n_prefixes) * width
    from tdlab.exact.pomdp.row_displacement import displace

    offsets = np.zeros(n_prefixes, np.int64)
    displace(indptr, symbol, width, offsets)
    return offsets


def _grow(model: Model, alphabet: Rows, memory: int, width: int) -> tuple[list[_Level], list[int]]:
    """The histories of each length from 1 to `memory`, and the total size of their supports."""
    from scipy.sparse import csr_array

    def refuse_if(too_many: bool, what: str) -> None:
        if too_many:
            fits = f"give memory={len(levels)} or less" if levels else "leave out remember_actions"
            raise InputError(f"memory is {memory}, which on {model.name} needs more than {what}; {fits}.")

    steps, outcomes = _steps(model, alphabet)
    supports = csr_array(np.append(model.reachable, True)[None, :])
    level = _Level(*np.zeros((4, 1), np.int64))
    levels: list[_Level] = []
    n_pairs = []
    for length in range(1, memory + 1):
        entries = np.minimum(supports @ np.diff(steps.indptr).astype(np.int64), len(outcomes)).sum()
        refuse_if(entries > MAX_ENTRIES, f"{MAX_ENTRIES:,} pairs of a history and a state")
        indptr, symbol, support, supports = _follow(supports, steps, outcomes)
        count = np.diff(indptr)[level.support].sum()
        refuse_if(count > MAX_HISTORIES, f"{MAX_HISTORIES:,} histories")
        refuse_if(count * length > MAX_ENTRIES, f"{MAX_ENTRIES:,} remembered observations in all")
        prefix, branch = spread(indptr, level.support)
        suffix = np.zeros_like(prefix)
        if levels:
            wanted = level.suffix[prefix] * width + symbol[branch]
            suffix = np.searchsorted(level.prefix * width + level.symbol, wanted)
        level = _Level(prefix, symbol[branch], suffix, support[branch])
        levels.append(level)
        n_pairs.append(int(np.diff(supports.indptr)[level.support].sum(dtype=np.int64)))
    return levels, n_pairs


def _steps(model: Model, alphabet: Rows) -> tuple["csr_array[np.bool_]", Ints]:
    """Which outcomes can follow each state, and the outcomes: symbol · (states + 1) + next state.

    One more state stands for the time before the start. It leads to the starts, and to itself unseen.
    """
    from scipy.sparse import csr_array

    table, starts, before = model.outcomes, model.starts, model.n_states
    goes_on = ~table.terminated
    state, action = np.divmod(table.pair[goes_on], model.n_actions)
    state = np.concatenate([state, np.full(len(starts.state) + 1, before)])
    symbol = np.concatenate(
        [alphabet.symbol(table.observation[goes_on], action), starts.observation, [alphabet.empty]]
    )
    next_state = np.concatenate([table.next_state[goes_on], starts.state, [before]])
    outcomes, outcome = np.unique(symbol * (before + 1) + next_state, return_inverse=True)
    possible = np.ones(len(state), np.bool_)
    return csr_array((possible, (state, outcome)), shape=(before + 1, len(outcomes))), outcomes


def _follow(
    supports: "csr_array[np.bool_]", steps: "csr_array[np.bool_]", outcomes: Ints
) -> tuple[Ints, Ints, Ints, "csr_array[np.bool_]"]:
    """A branch for each support and each symbol that can follow it.

    Gives where each support's branches begin, each branch's symbol and support, and the new supports.
    """
    from scipy.sparse import csr_array

    n_supports, n_states = supports.shape
    reached = supports @ steps
    reached.sort_indices()
    symbol, state = np.divmod(outcomes[reached.indices], n_states)
    origin = np.repeat(np.arange(n_supports), np.diff(reached.indptr))
    begins = np.flatnonzero(np.diff(origin, prepend=-1) | np.diff(symbol, prepend=-1))
    branches = csr_array((reached.data, state, np.append(begins, len(state))), shape=(len(begins), n_states))
    distinct, support = distinct_rows(begins, state)
    indptr = np.searchsorted(origin[begins], np.arange(n_supports + 1))
    return indptr, symbol[begins], support, branches[distinct]
