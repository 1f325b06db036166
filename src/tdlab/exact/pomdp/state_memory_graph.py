"""A model joined to an agent's memory, in the compact form that evaluation and search sweep.

A step has two halves. An action *moves* the agent from a situation to an arrival; there it has a *sight*,
which gives its row and its next situation. A situation is a state with all of the row that will still be
remembered after the next step. An arrival is a state with that memory and the chances of what it will see.
Keeping the halves apart makes a step cost next states + observations, not their product.
"""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from tdlab.errors import InputError
from tdlab.exact.mdp.matrices import mdp_matrices
from tdlab.exact.pomdp.histories import Histories
from tdlab.exact.pomdp.search_kernels import StateMemoryGraph
from tdlab.problems.model import Model
from tdlab.support.arrays import Floats, Ints
from tdlab.support.ragged import distinct_rows, spread

MAX_LINKS = 30_000_000
"""The most moves and sights together."""

_remembered: WeakKeyDictionary[Histories, StateMemoryGraph] = WeakKeyDictionary()


def state_memory_graph(model: Model, table: Histories) -> StateMemoryGraph:
    """All that can be reached from the start, which is arrival 0, in the order of distance from it."""
    if table not in _remembered:
        _remembered[table] = _explore(model, table)
    return _remembered[table]


def _explore(model: Model, table: Histories) -> StateMemoryGraph:
    halves = _halves(model, table)
    if max(table.n_pairs, default=0) > MAX_LINKS:
        raise _too_large(model, table, halves)
    n_actions, offsets = model.n_actions, table.offsets.astype(np.int64)
    n_offsets = int(offsets.max()) + 1
    arrivals, places = _Numbers(), _Numbers()
    _, new_arrivals = arrivals.add(np.array([halves.start_kind * n_offsets + offsets[-1]]))
    sights, moves, states, n_links = [], [], [], 0

    def links(firsts: Ints, chosen: Ints) -> tuple[Ints, Ints, Ints]:
        nonlocal n_links
        counts = firsts[chosen + 1] - firsts[chosen]
        n_links += int(counts.sum())
        if n_links > MAX_LINKS:
            raise _too_large(model, table, halves)
        return counts, *spread(firsts, chosen)

    while len(new_arrivals):
        kind, offset = np.divmod(new_arrivals, n_offsets)
        counts, owner, sight = links(halves.observation_indptr, kind)
        row = table.successors[offset[owner] + halves.sight_symbol[sight]]
        situation, new_places = places.add(halves.sight_state[sight] * n_offsets + offsets[row])
        sights.append((counts, halves.observation_probability[sight], row, situation))

        state, offset = np.divmod(new_places, n_offsets)
        pairs = (state[:, None] * n_actions + np.arange(n_actions)).ravel()
        counts, owner, move = links(halves.transition_indptr, pairs)
        arrival, new_arrivals = arrivals.add(halves.move_kind[move] * n_offsets + offset[owner // n_actions])
        moves.append((counts, halves.transition_probability[move], arrival))
        states.append(state)

    sight_counts, observation_probability, row, situation = map(np.concatenate, zip(*sights, strict=True))
    move_counts, transition_probability, arrival = map(np.concatenate, zip(*moves, strict=True))
    state = np.concatenate(states)
    return StateMemoryGraph(
        state=state,
        reward=mdp_matrices(model).rewards[state],
        ending=mdp_matrices(model).ends[state],
        transition_indptr=np.append(0, np.cumsum(move_counts)).astype(np.uint32),
        transition_probability=transition_probability,
        transition_node=arrival.astype(np.uint32),
        observation_indptr=np.append(0, np.cumsum(sight_counts)).astype(np.uint32),
        observation_probability=observation_probability,
        observation_row=row,
        observation_target=situation.astype(np.uint32),
    )


def _too_large(model: Model, table: Histories, halves: "_Halves") -> InputError:
    """It names a memory that is sure to fit, from a bound on the links, since counting them takes long."""
    # Each sight leads to a pair of a history and a state, and each situation is such a pair, one shorter.
    most_sights = np.unique(halves.sight_symbol * model.n_states + halves.sight_state, return_counts=True)[
        1
    ].max()
    most_moves = np.diff(halves.transition_indptr[:: model.n_actions]).max()
    pairs = np.array([model.n_states, *table.n_pairs])
    fits = np.count_nonzero(most_sights * pairs[1:] + most_moves * pairs[:-1] <= MAX_LINKS)
    remedy = "give a shorter memory" if table.rows.memory > 1 else "use fewer states or observations"
    remedy = f"memory={fits} is sure to fit" if fits else remedy
    return InputError(
        f"memory is {table.rows.memory}, at which {model.name} has more than {MAX_LINKS:,} links between "
        f"states and histories, too many to work out exactly; {remedy}."
    )


class _Numbers:
    """Numbers keys in the order in which they are met."""

    def __init__(self) -> None:
        self._known: dict[int, int] = {}

    def add(self, keys: Ints) -> tuple[Ints, Ints]:
        """Each key's number, and the keys that are new."""
        known, before = self._known, len(self._known)
        distinct, which = np.unique(keys, return_inverse=True)
        numbers = np.array([known.setdefault(key, len(known)) for key in distinct.tolist()], np.int64)
        return numbers[which], distinct[numbers >= before]


class _Halves(NamedTuple):
    """The model alone in two halves: from a pair to a kind of arrival, and from that to a symbol."""

    transition_indptr: Ints
    transition_probability: Floats
    move_kind: Ints
    observation_indptr: Ints
    observation_probability: Floats
    sight_symbol: Ints
    sight_state: Ints
    start_kind: int


def _halves(model: Model, table: Histories) -> _Halves:
    outcomes, starts, n_pairs = model.outcomes, model.starts, model.legal.size
    kept = np.flatnonzero(~outcomes.terminated)
    kept = kept[np.lexsort((outcomes.next_state[kept], outcomes.pair[kept]))]
    # The start joins in as one more move, from a pair of its own.
    pair = np.append(outcomes.pair[kept], np.full(len(starts.state), n_pairs))
    state = np.append(outcomes.next_state[kept], starts.state)
    symbol = table.rows.symbol(outcomes.observation[kept], outcomes.pair[kept] % model.n_actions)
    symbol = np.append(symbol, starts.observation)
    chance = np.append(outcomes.probability[kept], starts.probability)

    begins = np.flatnonzero(np.diff(pair * model.n_states + state * (pair < n_pairs), prepend=-1))
    firsts = np.append(begins, len(pair))
    transition_probability = np.add.reduceat(chance, begins)
    chance = chance / np.repeat(transition_probability, np.diff(firsts))

    # Chances that differ only in their last 12 bits, as after a product and a division, count as equal.
    _, rounded = np.unique((chance.view(np.int64) + 2**11) >> 12, return_inverse=True)
    _, seen = np.unique(symbol * model.n_states + state, return_inverse=True)
    _, entry = np.unique(seen * len(chance) + rounded, return_inverse=True)
    examples, kind = distinct_rows(begins, entry)
    owner, sight = spread(firsts, examples)
    return _Halves(
        transition_indptr=np.searchsorted(pair[begins], np.arange(n_pairs + 1)),
        transition_probability=transition_probability,
        move_kind=kind,
        observation_indptr=np.searchsorted(owner, np.arange(len(examples) + 1)),
        observation_probability=chance[sight],
        sight_symbol=symbol[sight],
        sight_state=state[sight],
        start_kind=int(kind[-1]),
    )
