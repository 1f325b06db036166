"""Tiny POMDPs with extreme numbers, and the scores of their policies in exact fractions."""

import itertools
from fractions import Fraction

import numpy as np

from tdlab.problems.build_model import build_model
from tdlab.problems.model import Starts

NEARLY_ONE = 1 - Fraction(1, 10**150)
"""Stands for γ = 1: what diverges becomes huge, and the rest is right to far more digits than a float has."""


def extreme_pomdp(seed, gammas=(0.5, 0.9, 0.999999, 1 - 2**-40, 1, 1, 1)):
    """Rewards from 1e-9 to 1e12, and probabilities down to 2⁻³⁰ that add up to exactly 1."""
    random = np.random.default_rng(seed)
    states, actions, observations = random.integers(2, 5), random.integers(2, 4), 2
    sizes = random.choice([1e-9, 1e-3, 1, 5, 1e4, 1e10, 1e12], random.integers(1, 4))
    ending, signs = random.choice([0, 0.15, 0.4]), [(-1, 0, 1), (-1, 1), (-1, 0), (-1, -1, 0, 1)][seed % 4]

    def split():
        rare = 2.0 ** -random.choice([1, 1, 2, 10, 24, 30])
        return [(1.0,), (rare, 1 - rare), (rare / 2, rare / 2, 1 - rare)][random.choice(3, p=[0.4, 0.5, 0.1])]

    pair, probability = np.array([(pair, p) for pair in range(states * actions) for p in split()]).T
    start, count = np.array(split()), len(pair)
    first_seen = random.integers(observations, size=len(start)) if seed % 3 else np.full(len(start), 2)
    return build_model(
        name=f"extreme-{seed}",
        gamma=random.choice(gammas),
        states=range(states),
        actions=range(actions),
        observations=range(observations),
        state=pair // actions,
        action=pair % actions,
        probability=probability,
        next_state=random.integers(states, size=count),
        observation=random.integers(observations, size=count),
        reward=random.choice(sizes, count) * random.choice(signs, count),
        terminated=random.random(count) < ending,
        start=Starts(start, random.integers(states, size=len(start)), first_seen),
    )


def true_score(model, rows, choice):
    """(value, reward per step where that is infinite, else 0) of a memoryless deterministic policy."""
    gamma, table = Fraction(model.gamma) if model.gamma < 1 else NEARLY_ONE, model.outcomes
    action_on = dict(zip(rows.histories[:, 0].tolist(), choice, strict=True))
    starts = [(Fraction(p), (state, action_on[seen])) for p, state, seen in zip(*model.starts, strict=True)]
    pairs, equations = list(dict.fromkeys(pair for _, pair in starts)), []
    for state, action in pairs:
        equation = {"reward": Fraction(0), "steps": Fraction(1), (state, action): Fraction(1)}
        for entry in np.flatnonzero(table.pair == state * model.n_actions + action):
            p = Fraction(table.probability[entry])
            equation["reward"] += p * Fraction(table.reward[entry])
            if not table.terminated[entry]:
                following = table.next_state[entry], action_on[table.observation[entry]]
                pairs += [following] * (following not in pairs)
                equation[following] = equation.get(following, 0) - gamma * p
        equations.append(equation)
    matrix = [[equation.get(key, 0) for key in [*pairs, "reward", "steps"]] for equation in equations]
    for i in range(len(pairs)):
        pivot = matrix[i] = [x / matrix[i][i] for x in matrix[i]]
        for j, row in enumerate(matrix):
            if j != i and row[i]:
                matrix[j] = [x - row[i] * y for x, y in zip(row, pivot, strict=True)]
    value, steps = (sum(p * matrix[pairs.index(pair)][column] for p, pair in starts) for column in (-2, -1))
    if abs(value) > 1e70:
        return np.copysign(np.inf, float(value)), float(value / steps)
    return float(value) if abs(value) > 1e-80 else 0.0, 0.0


def true_scores(model, rows):
    every = itertools.product(range(model.n_actions), repeat=len(rows))
    return {choice: true_score(model, rows, choice) for choice in every}
