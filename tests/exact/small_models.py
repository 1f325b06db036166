"""Small models, and their values by dense arithmetic on exact fractions."""

import itertools
from fractions import Fraction

import numpy as np

from tdlab.problems.build_model import build_model

DELTA = Fraction(1, 10**240)


def from_rows(rows, gamma=1, start=0, **options):
    """Rows of (state, action, probability, next state, reward). The next state None ends the episode."""
    state, action, probability, next_state, reward = zip(*rows, strict=True)
    return build_model(
        name="example",
        gamma=gamma,
        states=range(max(state) + 1),
        actions=range(max(action) + 1),
        state=state,
        action=action,
        probability=probability,
        next_state=[target or 0 for target in next_state],
        reward=reward,
        terminated=[target is None for target in next_state],
        start=start,
        **options,
    )


def random_mdp(seed, gamma, states=4, actions=2):
    """Whole rewards and probabilities in halves and quarters, so that ties and fair loops are common."""
    random = np.random.default_rng(seed)
    rewards = [(-1, 0, 0, 1), (-1, 0), (0, 0, 1), (-2, -1, 1), (-1, 1)][seed % 5]
    ending, rows = random.choice([0, 0.1, 0.3]), []
    for state, action in itertools.product(range(states), range(actions)):
        if action == (state + 1) % actions or random.random() < 0.85:
            for probability in [(1,), (1,), (0.5, 0.5), (0.25, 0.75)][random.integers(4)]:
                target = None if random.random() < ending else int(random.integers(states))
                rows.append((state, action, probability, target, int(random.choice(rewards))))
    return from_rows(rows, gamma, start=np.array([0.5, 0.5] + [0] * (states - 2)))


def true_values(model, probabilities):
    """v as fractions. γ = 1 is taken as 1 − DELTA, which makes what diverges huge."""
    gamma = Fraction(model.gamma) if model.gamma < 1 else 1 - DELTA
    n, table = model.n_states, model.outcomes
    rows = [[Fraction(int(i == j)) for j in range(n + 1)] for i in range(n)]
    totals = np.zeros(model.legal.size, object)
    np.add.at(totals, table.pair, [Fraction(p) for p in table.probability])
    for entry, pair in enumerate(table.pair.tolist()):
        state, action = divmod(pair, model.n_actions)
        weight = Fraction(probabilities[state, action]) / sum(map(Fraction, probabilities[state]))
        weight *= Fraction(table.probability[entry]) / totals[pair]
        rows[state][n] += weight * Fraction(table.reward[entry])
        if not table.terminated[entry]:
            rows[state][table.next_state[entry]] -= gamma * weight
    for i in range(n):
        rows[i] = [x / rows[i][i] for x in rows[i]]
        rows = [
            row if j == i else [x - row[i] * y for x, y in zip(row, rows[i], strict=True)]
            for j, row in enumerate(rows)
        ]
    return np.array([row[n] for row in rows])


def true_optimum(model, epsilon=0):
    """The best of every ε-greedy policy with one greedy action in each state."""
    every = itertools.product(*map(np.flatnonzero, model.legal))
    one_hot = np.eye(model.n_actions)
    return np.max(
        [
            true_values(model, (1 - epsilon) * one_hot[list(actions)] + epsilon * uniform(model))
            for actions in every
        ],
        axis=0,
    )


def at_start(model, v):
    return limit(
        sum(Fraction(probability) * value for probability, value in zip(model.start, v, strict=True))
    )


def limit(fractions):
    values = np.asarray(fractions).astype(float)
    return np.where(np.abs(values) > 1e100, np.copysign(np.inf, values), values)


def corridor(length, gamma=1, forward=0.5, reward=-1):
    """Action 0 moves on with probability `forward` and otherwise back; action 1 the other way round."""
    rows = []
    for state, action in itertools.product(range(length), range(2)):
        on = 1 - forward if action else forward
        rows.append((state, action, on, state + 1 if state + 1 < length else None, reward))
        rows.append((state, action, 1 - on, max(state - 1, 0), reward))
    return from_rows(rows, gamma)


def tangle(states, gamma, ending=0.0, actions=3, outcomes=4, mean_reward=0.0):
    """A random graph, on which elimination fills in."""
    random, pair = np.random.default_rng(states), np.repeat(np.arange(states * actions), outcomes)
    return build_model(
        name="tangle",
        gamma=gamma,
        states=range(states),
        actions=range(actions),
        state=pair // actions,
        action=pair % actions,
        probability=random.dirichlet(np.ones(outcomes), states * actions).ravel(),
        next_state=random.integers(states, size=len(pair)),
        reward=random.normal(mean_reward, size=len(pair)),
        terminated=random.random(len(pair)) < ending,
    )


def uniform(model):
    return model.legal / model.legal.sum(axis=1, keepdims=True)


def dense_chain(model, probabilities):
    """(P, r)"""
    table, n = model.outcomes, model.n_states
    state, probability = table.pair // model.n_actions, probabilities.ravel()[table.pair] * table.probability
    matrix = np.zeros((n, n))
    np.add.at(matrix, (state, table.next_state), probability * ~table.terminated)
    return matrix, np.bincount(state, probability * table.reward, n)
