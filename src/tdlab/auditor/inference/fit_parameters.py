"""Find the α, γ and R for which the updates read Q ← Q + α·(R + γ·B − Q), with B taken from the next row.

Each may be a variable, a fitted constant or, for α, a function of the episode or of the pair's visits.
Once they are known, every update gives away the B that it used.
"""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise, product
from typing import TYPE_CHECKING

import numpy as np

from tdlab.auditor.inference.observed_update import Step
from tdlab.auditor.variable_names import mentions, role_of

if TYPE_CHECKING:
    from tdlab.support.arrays import Floats

_SAMPLE = 80


@dataclass(frozen=True)
class Source:
    """A number for each step, NaN where there is none."""

    name: str
    read: Callable[[Step], float]

    def column(self, steps: list[Step]) -> Floats:
        return np.array([self.read(step) for step in steps])


PROBE_REWARD = Source(
    "the environment's reward", lambda step: math.nan if step.reward is None else step.reward
)


def variable(name: str) -> Source:
    def read(step: Step) -> float:
        value = step.variables.get(name)
        real = isinstance(value, float | int) and not isinstance(value, bool)
        return float(value) if real and abs(value) < 1e300 else math.nan  # type: ignore[arg-type]

    return Source(name, read)


def constant(value: float) -> Source:
    return Source("fitted", lambda _: value)


def declared(steps: list[Step], role: str) -> list[Source]:
    """The variables whose names have the role, the innermost first."""
    sample = steps[:: max(1, len(steps) // 8)]
    names = {name: None for step in sample for name in step.variables if role_of(name) == role}
    low, high = (0, 1) if role in ("alpha", "gamma", "lam") else (-math.inf, math.inf)
    columns = ((source, source.column(steps)) for source in map(variable, names))
    return [source for source, column in columns if ((low <= column) & (column <= high)).mean() > 0.5]


def _epsilon_greedy(values: list[float], epsilon: float) -> list[float]:
    """The expectation with ε spread over all actions, over all but one best, and over all but the best."""
    top, total, n = max(values), sum(values), len(values)
    ties = values.count(top)
    means = [total / n, (total - top) / max(1, n - 1), (total - ties * top) / (n - ties) if ties < n else top]
    return [(1 - epsilon) * top + epsilon * mean for mean in means]


def _softmax(values: list[float], temperature: float) -> list[float]:
    """The expectation at this temperature, and at its inverse."""
    top, expectations = max(values), []
    for scale in (1 / temperature, temperature) if temperature > 0 else (math.nan, math.nan):
        weights = [math.exp((value - top) * scale) for value in values]
        expectations.append(sum(w * value for w, value in zip(weights, values, strict=True)) / sum(weights))
    return expectations


@dataclass(frozen=True)
class TargetPolicy:
    """A policy that a target may be the expectation under."""

    parameter: Source
    formula: Callable[[list[float], float], list[float]] = _epsilon_greedy

    def expectations(self, step: Step) -> list[float]:
        return self.formula(list(step.next_values.values()), self.parameter.read(step))


@dataclass(frozen=True)
class Fit:
    alpha: Source
    gamma: float
    reward: Source
    precision: tuple[float, float]
    policy: TargetPolicy | None = None

    def predict(self, step: Step, bootstrap: float) -> float:
        """The entry's new value, had B been `bootstrap`."""
        error = self.reward.read(step) + self.gamma * bootstrap - step.old
        return step.old + self.alpha.read(step) * error * step.trace

    def bootstrap(self, step: Step) -> tuple[float, float]:
        """The B that the update used, and how far off that may be. NaN if it cannot be told."""
        alpha, reward = self.alpha.read(step), self.reward.read(step)
        if not alpha * self.gamma > 0:
            return math.nan, math.nan
        used = (step.change / alpha + step.old - reward) / self.gamma
        tolerance = _tolerance(step, self.precision, alpha * (abs(reward) + abs(used)))
        return used, tolerance / (alpha * self.gamma)


def _tolerance(step: Step, precision: tuple[float, float], terms: float) -> float:
    traced = 1e-4 * abs(step.change) if step.trace != 1 else 0.0
    return precision[0] * (abs(step.old) + abs(step.new) + terms) + precision[1] + traced + 1e-300


def fit_update(steps: list[Step], precision: tuple[float, float]) -> Fit | None:
    """The fit that explains the most updates; failing one, what the code declares; failing that, None."""
    steps = [step for step in steps if step.new != step.old and math.isfinite(step.trace)]
    informative = [step for step in steps if not step.ending and any(step.next_values.values())]
    sure = [step for step in informative if step.sure]
    informative = sure if len(sure) >= 20 else informative
    if len(informative) >= 3 and (fit := _Search(steps, informative, precision).best()):
        return fit
    probed = steps and steps[0].reward is not None
    rewards = [PROBE_REWARD] if probed else declared(steps, "reward")
    alphas, gammas = declared(steps, "alpha"), declared(steps, "gamma")
    if rewards and alphas and gammas:
        return Fit(alphas[0], float(np.nanmedian(gammas[0].column(steps))), rewards[0], precision)
    return None


class _Search:
    """Tries the likeliest α, γ and R first, on a sample of the steps whose next row is not all zeros."""

    def __init__(self, steps: list[Step], informative: list[Step], precision: tuple[float, float]) -> None:
        self.all_steps, self.informative, self.precision = steps, informative, precision
        self.steps = informative[:: -(-len(informative) // _SAMPLE)]
        names = {
            name: None for step in self.steps[:: max(1, len(self.steps) // 4)] for name in step.variables
        }
        columns = ((source, source.column(self.steps)) for source in map(variable, names))
        self.columns = [(source, column) for source, column in columns if np.isfinite(column).mean() > 0.7]
        self.old = np.array([step.old for step in self.steps])
        self.change = np.array([step.change for step in self.steps])
        self.policies = [TargetPolicy(source) for source, _ in self._likely("epsilon", 0, 1, 8)]
        self.policies += [
            TargetPolicy(source, _softmax) for source in declared(self.steps, "temperature")[:2]
        ]
        self.fitted = list(self._regressions())
        self.policies += [TargetPolicy(constant(epsilon)) for _, epsilon in self.fitted if 1e-6 < epsilon < 2]
        self.options = self._options(self.steps)
        # With B = 0 or B = Q(S, A), a variable that holds the target or the change would pass for R.
        self.proving = (self.options != 0) & (self.options != self.old[:, None])
        terms = np.abs(self.change) + np.nanmax(np.abs(self.options), axis=1)
        self.tolerance = np.array(
            [_tolerance(s, precision, t) for s, t in zip(self.steps, terms, strict=True)]
        )

    def best(self) -> Fit | None:
        alphas = self._likely("alpha", 0, 2, 20)
        steady = [float(np.nanmedian(c)) for _, c in self._likely("gamma", 0, 1, 40) if np.nanstd(c) < 1e-12]
        gammas = list(dict.fromkeys([*steady[:1], 1.0, *(gamma for gamma, _ in self.fitted), *steady[1:10]]))
        best: tuple[float, Fit | None] = (0.0, None)
        for (rank, (reward, rewards)), gamma in product(enumerate(self._rewards()), gammas):
            errors = rewards[:, None] + gamma * self.options - self.old[:, None]
            candidates = [alphas, self._constant_alpha(errors)]
            for tier in range(3 if rank < 2 and gamma in gammas[:4] else 2):
                for alpha, column in candidates[tier] if tier < 2 else self._schedules(alphas, reward, gamma):
                    fits = np.abs(self.change[:, None] - column[:, None] * errors) <= self.tolerance[:, None]
                    share, proofs = fits.any(axis=1).mean(), (fits & self.proving).any(axis=1).sum()
                    is_named = reward is PROBE_REWARD or mentions(reward.name[:40].strip("<>"), "reward")
                    if share > max(0.5, best[0]) and proofs >= (3 if is_named else max(3, len(fits) / 8)):
                        best = share, Fit(alpha, gamma, reward, self.precision, self._policy(fits))
                        if share > 0.97:
                            return best[1]
        return best[1]

    def _likely(self, role: str, low: float, high: float, most: int) -> list[tuple[Source, Floats]]:
        """The distinct columns within (low, high], those named for the role first."""
        inside = [(s, c) for s, c in self.columns if low < np.nanmin(c) and np.nanmax(c) <= high]
        inside.sort(key=lambda pair: (role_of(pair[0].name) != role, not mentions(pair[0].name[:40], role)))
        distinct: dict[bytes, tuple[Source, Floats]] = {}
        for source, column in inside:
            distinct.setdefault(column.tobytes(), (source, column))
        return list(distinct.values())[:most]

    def _rewards(self) -> list[tuple[Source, Floats]]:
        held = [
            pair
            for pair in self._likely("reward", -math.inf, math.inf, 60)
            if role_of(pair[0].name) != "total"
        ]
        if self.steps[0].reward is None:
            return [(self._most_varied(source, column), column) for source, column in held[:3]] + held[3:]
        # The code may reshape a probe's reward, but what it uses must at least go by that name.
        shaped = [
            pair
            for pair in held
            if any(role_of(word) == "reward" for word in re.findall(r"\w+", pair[0].name))
        ]
        return [(PROBE_REWARD, PROBE_REWARD.column(self.steps)), *shaped[:6]]

    def _most_varied(self, source: Source, column: Floats) -> Source:
        """A constant may equal the reward within episodes. Only the reward differs at their ends."""
        twins = [other for other, values in self.columns if np.array_equal(values, column)]
        if role_of(source.name) == "reward" or len(twins) < 2:
            return source
        columns = {twin: twin.column(self.all_steps) for twin in twins}
        return max(twins, key=lambda twin: len(set(columns[twin][np.isfinite(columns[twin])])))

    def _options(self, steps: list[Step]) -> Floats:
        """For each step, every B that a rule could use: the policies' expectations, then the entries."""
        rows = [
            [b for p in self.policies for b in p.expectations(s)] + list(s.next_values.values())
            for s in steps
        ]
        width = max(map(len, rows))
        return np.array([row + [math.nan] * (width - len(row)) for row in rows])

    @cached_property
    def _all_options(self) -> Floats:
        return self._options(self.informative[:600])

    @cached_property
    def _positive(self) -> list[tuple[Source, Floats]]:
        return self._likely("", 0, math.inf, 40)

    def _policy(self, fits: Floats) -> TargetPolicy | None:
        """The policy whose expectation explains the most updates that no single entry does."""
        edges = np.cumsum([0, *(len(policy.expectations(self.steps[0])) for policy in self.policies)])
        needed = fits[~fits[:, edges[-1] :].any(axis=1)]
        counts = [needed[:, low:high].any(axis=1).sum() for low, high in pairwise(edges)]
        return self.policies[int(np.argmax(counts))] if counts and max(counts) > len(needed) / 2 else None

    def _regressions(self) -> Iterator[tuple[float, float]]:
        """γ and ε by least squares. With constant settings, the change is linear in what a probe shows."""
        steps = [
            step for step in self.steps if step.reward is not None and step.next_action in step.next_values
        ]
        if len(steps) < 8:
            return
        rows = [list(step.next_values.values()) for step in steps]
        error = [PROBE_REWARD.read(step) - step.old for step in steps]
        taken = [step.next_values[step.next_action] for step in steps]
        terms = np.array([error, taken, [max(row) for row in rows], [sum(row) / len(row) for row in rows]]).T
        (alpha, *weights), *_ = np.linalg.lstsq(terms, [step.change for step in steps])
        if alpha > 0 and 0 < sum(weights) / alpha < 1.001:
            yield float(f"{sum(weights) / alpha:.7g}"), float(weights[-1] / sum(weights))

    def _constant_alpha(self, errors: Floats) -> list[tuple[Source, Floats]]:
        alpha = _agreed(self.change, errors)
        return [(constant(alpha), np.full(len(self.steps), alpha))] if alpha > 0 else []

    def _schedules(
        self, alphas: list[tuple[Source, Floats]], reward: Source, gamma: float
    ) -> Iterator[tuple[Source, Floats]]:
        """Step sizes that no one variable holds."""
        scales = [(constant(1.0), np.ones(len(self.steps))), *alphas[:1]]
        for (scale, scaling), (other, values), power in product(scales, self._positive, (1, -1)):
            name = f"{scale.name} {'×' if power == 1 else '/'} {other.name}"
            yield Source(name, partial(_scaled, scale, other, power)), scaling * values**power
        steps = self.informative[:600]
        errors = reward.column(steps)[:, None] + gamma * self._all_options - [[step.old] for step in steps]
        change = np.array([step.change for step in steps])
        for key in ("visit", "episode"):
            groups = defaultdict(list)
            for index, step in enumerate(steps):
                groups[getattr(step, key)].append(index)
            schedule = {value: _agreed(change[members], errors[members]) for value, members in groups.items()}
            source = Source(f"by {key}", partial(_scheduled, schedule, key))
            yield source, source.column(self.steps)


def _scaled(scale: Source, other: Source, power: int, step: Step) -> float:
    return float(scale.read(step) * (other.read(step) or math.nan) ** power)


def _scheduled(schedule: dict[int, float], key: str, step: Step) -> float:
    return schedule.get(getattr(step, key), math.nan)


def _agreed(change: Floats, errors: Floats) -> float:
    """The α that the most steps could have taken, each with a B of its own. NaN unless three agree."""
    alphas = change[:, None] / errors
    step, option = ((alphas > 0) & (alphas <= 2)).nonzero()
    alphas = alphas[step, option]
    bins = np.round(np.log(alphas) * 5000).astype(np.int64)
    votes, counts = np.unique(np.unique(bins * len(change) + step) // len(change), return_counts=True)
    if not counts.size or counts.max() < 3:
        return math.nan
    return float(np.median(alphas[bins == votes[counts.argmax()]]))
