"""Plain readings of a model, as oracles that share no code with the solvers."""

from collections import defaultdict

import numpy as np

from tdlab.support.labels import Numbering


def best_value(model, epsilon=0.0):
    """The start value of the best ε-greedy policy, by value iteration."""
    table, v = model.outcomes, np.zeros(model.n_states)
    for _ in range(100_000):
        target = table.reward + model.gamma * v[table.next_state] * ~table.terminated
        q = np.bincount(table.pair, table.probability * target, model.legal.size).reshape(model.legal.shape)
        q = np.where(model.legal, q, np.nan)
        previous, v = v, (1 - epsilon) * np.nanmax(q, axis=1) + epsilon * np.nanmean(q, axis=1)
        if np.abs(v - previous).max() < 1e-12:
            return model.start @ v
    raise AssertionError("value iteration did not converge")


def outcomes_of(model, state, action):
    """{(next state, reward, terminated): probability}, all by name."""
    pair = Numbering("state", model.states)(state) * model.n_actions
    pair += Numbering("action", model.actions)(action)
    table, chances = model.outcomes, defaultdict(float)
    for entry in np.flatnonzero(table.pair == pair):
        outcome = (
            model.states[table.next_state[entry]],
            table.reward.item(entry),
            table.terminated.item(entry),
        )
        chances[outcome] += table.probability[entry]
    return dict(chances)


def same_table(one, other):
    columns = zip((*one.outcomes, *one.starts), (*other.outcomes, *other.starts), strict=True)
    return all(np.array_equal(*pair) for pair in columns)
