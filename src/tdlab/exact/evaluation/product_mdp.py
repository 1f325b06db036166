"""A model joined to an agent's rows, from which any policy makes a Markov chain.

A step has two stages. At a node, an observation edge gives the agent its row and leads to a product state: a
(state, memory) pair. An action there, together a *choice*, then leads to the next node. Where nothing is
hidden or remembered, nodes and product states are the states, and choices are the pairs.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tdlab.agents.features.tabular import Rows
from tdlab.exact.linalg.csr import Matrix, Numbers, from_parts, times
from tdlab.exact.linalg.rounding import CANCELLED, zero_if_cancelled
from tdlab.exact.linalg.solve_chain import FEW_NODES, Transitions
from tdlab.exact.mdp.matrices import MDPMatrices, mdp_matrices
from tdlab.exact.pomdp.histories import Histories, histories, histories_of
from tdlab.problems.model import Model, Outcomes, Starts
from tdlab.support.arrays import Floats, Ints
from tdlab.support.caching import weak_cache
from tdlab.support.ragged import spread

MAX_BATCHED_NODES = 5_000


@dataclass(frozen=True, eq=False)
class ProductMDP:
    rows: Rows
    plain: bool
    """Whether nodes, rows and product states are all just the states."""
    mdp: MDPMatrices
    start: Floats
    """The probability of starting at each node."""
    observation_indptr: Ints
    observation_probability: Floats
    observation_row: Ints
    observation_target: Ints
    state: Ints
    """The state behind each product state."""
    transitions: Matrix
    """(product states · actions, nodes)"""

    @property
    def n_nodes(self) -> int:
        return len(self.start)

    @property
    def size(self) -> int:
        """About how many entries the chain of one policy has."""
        return self.transitions.nnz + len(self.observation_row) * len(self.rows.actions)

    @property
    def rounding(self) -> float:
        """The relative error of the probabilities in a policy's chain."""
        return self.mdp.rounding * (1 if self.plain else 2)

    def choices(self, probabilities: Floats) -> Matrix:
        """(policies · nodes, choices): the probability of each choice, for a stack of policies."""
        copies, _, n_actions = probabilities.shape
        weights = probabilities.copy() if self.plain else probabilities.take(self.observation_row, axis=1)
        if not self.plain:
            weights *= self.observation_probability[:, None]
        counts = np.tile(np.diff(self.observation_indptr) * n_actions, copies)
        indptr, columns = np.append(0, np.cumsum(counts)), np.tile(self.observation_choices, copies)
        matrix = from_parts(indptr, columns, weights.ravel(), self.transitions.shape[0])
        matrix.eliminate_zeros()
        return matrix

    def policy_transitions(self, choices: Matrix, order: Ints | None = None) -> Transitions:
        """The chains of a stack of policies, side by side as one chain. `order` is that of one copy."""
        n, copies = self.n_nodes, choices.shape[0] // self.n_nodes
        ends = self.expected(choices, self.mdp.ends)
        if copies == 1 and not self.plain and n > FEW_NODES:
            return Transitions((choices, self.transitions), ends, order, self.rounding)
        matrix, shifts = choices @ self.transitions, np.arange(copies, dtype=np.int32) * n
        if copies > 1:
            columns = matrix.indices + np.repeat(shifts, np.diff(matrix.indptr[::n]))
            matrix = from_parts(matrix.indptr, columns, matrix.data, n * copies)
        return Transitions(
            (matrix,), ends, None if order is None else (shifts[:, None] + order).ravel(), self.rounding
        )

    def expected(self, choices: Matrix, table: Floats) -> Floats:
        """The expectation at each node of a number given for each pair."""
        of_choice = (table if self.plain else table[self.state]).ravel()
        total = times(choices, of_choice)
        return (
            zero_if_cancelled(total, times(choices, np.abs(of_choice)))
            if table.min() < 0 < table.max()
            else total
        )

    def reward_errors(self, choices: Matrix, rewards: Floats) -> Floats:
        """What cancelling adds to the error of `rewards`, the expected reward at each node."""
        mdp = self.mdp
        if not mdp.mixed_signs:
            return np.zeros_like(rewards)
        sizes = self.expected(choices, np.abs(mdp.rewards) + mdp.cancelled)
        return (self.rounding + 2 * CANCELLED) * np.abs(sizes - np.abs(rewards))

    def edge_visits(self, visits: Floats) -> Floats:
        """The visits to each observation edge, from those to each node."""
        return np.repeat(visits, np.diff(self.observation_indptr)) * self.observation_probability

    @cached_property
    def quick_order(self) -> Ints | None:
        """An order in which the chain of every policy is quick to eliminate, if one is found."""
        if self.n_nodes > MAX_BATCHED_NODES:
            return None
        densest = self.policy_transitions(self.choices(self.rows.legal[None] / len(self.rows.actions)))
        return densest.banded_order if densest.quick_factors(0.5) else None

    @cached_property
    def state_row_pairs(self) -> Ints:
        """state · rows + row, for each such pair that can occur, in order."""
        return np.unique(self.state[self.observation_target] * len(self.rows) + self.observation_row)

    @cached_property
    def observation_choices(self) -> Numbers:
        n_actions = len(self.rows.actions)
        return (self.observation_target[:, None] * n_actions + np.arange(n_actions)).astype(np.int32).ravel()


def product_mdp(model: Model, memory: int = 1, remember_actions: bool = False) -> ProductMDP:
    if model.hidden or memory != 1 or remember_actions:
        return _with_memory(model, memory, remember_actions)
    return _plain(model)


@weak_cache
def _with_memory(model: Model, memory: int, remember_actions: bool) -> ProductMDP:
    return with_rows(model, histories(model, memory, remember_actions))


def as_model(model: Model, product: ProductMDP) -> tuple[Model, Ints]:
    """The MDP on the (state, row) pairs, with the model's own outcomes unmerged, and the row of each."""
    rows, keys = product.rows, product.state_row_pairs
    table, (state, row) = histories_of(model, rows), np.divmod(keys, len(rows))

    def following(before: Ints, state: Ints, symbol: Ints) -> Ints:
        after: Ints = state * len(rows) + table.successors[table.offsets[before] + symbol]
        return np.searchsorted(keys, after)

    source, entry = spread(model.offsets[:: model.n_actions], state)
    outcomes, starts = Outcomes._make(column[entry] for column in model.outcomes), model.starts
    action = outcomes.pair % model.n_actions
    on = ~outcomes.terminated
    target = np.zeros_like(source)
    target[on] = following(
        row[source[on]], outcomes.next_state[on], rows.symbol(outcomes.observation, action)[on]
    )
    first = following(np.full_like(starts.state, len(rows)), starts.state, starts.observation)
    outcomes = outcomes._replace(
        pair=source * model.n_actions + action, next_state=target, observation=target
    )
    starts, states = Starts(starts.probability, first, first), range(len(keys))
    return Model(model.name, model.gamma, states, model.actions, states, False, outcomes, starts), row


@weak_cache
def _plain(model: Model) -> ProductMDP:
    states = np.arange(model.n_states)
    return ProductMDP(
        rows=histories(model).rows,
        plain=True,
        mdp=mdp_matrices(model),
        start=model.start,
        observation_indptr=np.arange(model.n_states + 1),
        observation_probability=np.ones(model.n_states),
        observation_row=states,
        observation_target=states,
        state=states,
        transitions=mdp_matrices(model).transitions,
    )


def with_rows(model: Model, table: Histories) -> ProductMDP:
    from tdlab.exact.pomdp.state_memory_graph import state_memory_graph

    found = state_memory_graph(model, table)
    n_nodes = len(found.observation_indptr) - 1
    return ProductMDP(
        rows=table.rows,
        plain=False,
        mdp=mdp_matrices(model),
        start=(np.arange(n_nodes) == 0).astype(np.float64),
        observation_indptr=found.observation_indptr.astype(np.int64),
        observation_probability=found.observation_probability,
        observation_row=found.observation_row.astype(np.int64),
        observation_target=found.observation_target.astype(np.int64),
        state=found.state,
        transitions=from_parts(
            found.transition_indptr, found.transition_node, found.transition_probability, n_nodes
        ),
    )
