"""Evaluation and policy iteration with hundreds of digits, for a small model on which floats lose theirs.

γ = 1 is reached through the Laurent series: at γ = 1 − δ, v = gain/δ + bias + O(δ). With δ far below the
rarest event, the values at δ and 2δ give both terms, and the best discounted policy is best in the limit.
"""

import math
from decimal import Context, Decimal, localcontext
from typing import Any, NamedTuple

import numpy as np

from tdlab.exact.evaluation.markov_reward_process import FAINTEST_GAIN, Values
from tdlab.exact.linalg.rounding import CANCELLED, ROUNDING, largest
from tdlab.problems.model import Model
from tdlab.support.arrays import Bools, Floats, Ints

MAX_STATES = 300
MAX_OUTCOMES = 20_000
MAX_WORK = 3e6
"""Multiplications of short numbers: about a second."""

Decimals = Any
"""An array of objects, on which NumPy's types give up."""
_decimals: Any = np.frompyfunc(Decimal, 1, 1)


class Answer(NamedTuple):
    values: Values
    start: Values
    actions: Ints


class _OutOfWorkError(Exception):
    pass


def is_small(model: Model, states: Ints) -> bool:
    """`states` are those to be solved for. With memory, each comes once for each row that it can meet."""
    return (
        len(states) <= MAX_STATES and np.diff(model.offsets[:: model.n_actions])[states].sum() <= MAX_OUTCOMES
    )


def refine(model: Model, exploring: Floats, epsilon: float, actions: Ints) -> Answer | None:
    """The best policy that follows `exploring` with probability ε, searched for from the greedy `actions`.

    At ε = 1 this evaluates `exploring`. Gives None if the work runs out, or if the sign of a gain rests on
    the rounding of the model's own numbers, as with rewards of 0.1, 0.2 and −0.3 around a loop.
    """
    places = _places(model, exploring, epsilon)
    with localcontext(Context(prec=5 * places if model.gamma == 1 else 2 * places)):
        try:
            return _Solver(model, exploring, Decimal(epsilon), places).solve(actions.copy())
        except _OutOfWorkError:
            return None


def _places(model: Model, exploring: Floats, epsilon: float) -> int:
    """How many decimal places below the largest reward a gain or a value can still be told from 0."""
    table, sizes = model.outcomes, np.abs(model.outcomes.reward)
    spread = math.log10(sizes.max()) - math.log10(sizes[sizes > 0].min()) if sizes.any() else 0
    if model.gamma < 1:
        return int(30 + spread - math.log10(1 - model.gamma))
    weights = epsilon * exploring.ravel()[table.pair]
    rarity = np.zeros(model.n_states)
    digits = -np.log10(table.probability) - np.log10(np.where(weights > 0, weights, 1))
    np.maximum.at(rarity, table.pair // model.n_actions, digits)
    return int(40 + spread + 2 * rarity.sum())


class _Solver:
    def __init__(self, model: Model, exploring: Floats, epsilon: Decimal, places: int) -> None:
        self.model, self.epsilon, table = model, epsilon, model.outcomes
        self.delta = 1 - Decimal(model.gamma) or Decimal(10) ** (-2 * places)
        self.resolution = Decimal(largest(table.reward)) / 10**places
        self.work = MAX_WORK / (1 + (places / 30) ** 2 * (model.gamma == 1))
        self.probabilities = _decimals(table.probability)
        self.probabilities /= self._by_pair(self.probabilities).ravel()[table.pair]
        self.rewards = _decimals(table.reward)
        self.targets = np.where(table.terminated, model.n_states, table.next_state)
        self.exploring = _decimals(exploring)
        self.exploring *= epsilon / self.exploring.sum(axis=1, keepdims=True)

    def solve(self, actions: Ints) -> Answer | None:
        model, delta, states = self.model, self.delta, np.arange(len(actions))
        while True:
            v = self._evaluate(actions, self.rewards, delta)
            returns = self.rewards + (1 - delta) * np.append(v[:-1], 0)[self.targets]
            q = self._by_pair(self.probabilities * returns)
            q[~model.legal] = Decimal("-inf")
            better = q.max(axis=1) > q[states, actions] + delta * self.resolution
            if self.epsilon == 1 or not better.any():
                break
            actions[better] = q.argmax(axis=1)[better]

        gain, bias = 0 * v, v
        if model.gamma == 1:
            other = self._evaluate(actions, self.rewards, 2 * delta)
            gain, bias = 2 * delta * (v - other), 2 * other - v
            gain[abs(gain) <= self.resolution] = 0
        if gain.any():
            rounded = _is_rounded(model.outcomes.reward) | _is_rounded(model.outcomes.probability).any()
            noise = Decimal(CANCELLED) * delta * self._evaluate(actions, abs(self.rewards) * rounded, delta)
            if ((gain != 0) & (abs(gain) <= noise)).any():
                return None
        return Answer(self._floats(gain[:-1], bias[:-1]), self._floats(gain[-1:], bias[-1:]), actions)

    def _evaluate(self, actions: Ints, rewards: Decimals, delta: Decimal) -> Decimals:
        """The value of each state at γ = 1 − δ, and last that of the start, by GTH elimination."""
        model, n = self.model, self.model.n_states
        policy = self.exploring.copy()
        policy[np.arange(n), actions] += 1 - self.epsilon
        state = model.outcomes.pair // model.n_actions
        weights = policy.ravel()[model.outcomes.pair] * self.probabilities
        # The columns are the states, the ending and the reward.
        matrix: Decimals = np.zeros((n + 1, n + 2), object)
        np.add.at(matrix, (state, self.targets), (1 - delta) * weights)
        np.add.at(matrix[:, -1], state, weights * rewards)
        matrix[:n, n] += delta
        np.add.at(matrix[n], model.starts.state, _decimals(model.starts.probability))
        self.work -= 3 * len(weights)
        for node in range(n + 1):
            row, later = matrix[node], node + 1
            columns = min(later, n) + np.flatnonzero(row[min(later, n) :])
            row[columns] /= row[min(later, n) : -1].sum()
            rows = later + np.flatnonzero(matrix[later:, node])
            self.work -= (len(rows) + 3) * len(columns)
            if self.work < 0:
                raise _OutOfWorkError
            matrix[np.ix_(rows, columns)] += np.outer(matrix[rows, node], row[columns])
        v = matrix[:, -1].copy()
        for node in reversed(range(n)):
            v[node] += matrix[node, node + 1 : n] @ v[node + 1 : n]
        return v

    def _by_pair(self, terms: Decimals) -> Decimals:
        sums = np.zeros(self.model.legal.size, object)
        np.add.at(sums, self.model.outcomes.pair, terms)
        return sums.reshape(self.model.legal.shape)

    def _floats(self, gain: Decimals, bias: Decimals) -> Values:
        gains = np.sign(gain).astype(np.float64) * np.maximum(abs(gain).astype(np.float64), FAINTEST_GAIN)
        biases = np.where(abs(bias) <= self.resolution, 0, bias).astype(np.float64)
        # A γ typed as 0.999 is not quite that float, and the bound should cover the value that was meant.
        steps = 1 / float(self.delta) if _is_rounded(np.array([self.model.gamma], np.float64))[0] else 0
        errors = CANCELLED * np.abs(biases) + ROUNDING * steps * largest(biases) + 4 * float(self.resolution)
        return Values(gains, ROUNDING * np.abs(gains), lambda: biases, lambda: errors)


def _is_rounded(numbers: Floats) -> Bools:
    """A float whose last eight bits are 0, such as 1e12 or 1 − 2⁻³⁰, is taken to be meant exactly."""
    rounded: Bools = numbers.view(np.uint64) & np.uint64(0xFF) != 0
    return rounded
