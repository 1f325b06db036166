"""The settings that pilots try, and how one leads to the next."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

from tdlab.agents.agent import Agent
from tdlab.agents.schedules import ByVisits, Linear
from tdlab.learning.budget import scaled_rate

RATES = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0)
"""Where α and ε start, to fall linearly to 0."""
EPSILONS = (0.0, *RATES)
POLICY_RATES = tuple(float(f"{digit}e{power}") for power in range(-8, 2) for digit in (1, 3))
"""A policy gradient's α has the units of 1 / reward, so it may lie anywhere."""
VISIT_SCALES = (1.0, 3.0, 10.0, 30.0, 100.0)
"""c in α = c/n."""
LAMBDAS = (0.5, 0.8, 0.9, 0.97)

MEMORIES: tuple[dict[str, Any], ...] = (
    {"memory": 1},
    {"memory": 1, "memory_bits": 1},
    {"memory": 3, "backoff": True},
    {"memory": 3, "backoff": True, "remember_actions": True},
    {"memory": 5, "backoff": True},
    {"memory": 5, "backoff": True, "remember_actions": True},
)
"""Simplest first. Backoff covers the lengths in between, each of which would compile a loop of its own."""


class Scale(NamedTuple):
    """What play has shown of the values so far. Each part follows a shift or a scaling of the rewards."""

    value: float
    """Of the best policy."""
    near: float
    """About the noise in one return."""
    far: float
    """Well beyond anything seen."""
    ends: bool
    """Whether episodes end, after which values are 0."""
    certain: bool = False
    """Whether every episode of the best policy earns the same."""


class Family(NamedTuple):
    """Candidates that share a table and a compiled loop."""

    agent: Agent
    traces: bool = False
    by_visits: bool = False
    sensitivity: float = 1.0
    """Of the agent's features."""

    @property
    def plain(self) -> bool:
        return not (self.traces or self.by_visits or self.agent.learns_policy)

    @property
    def alphas(self) -> Sequence[float]:
        return VISIT_SCALES if self.by_visits else POLICY_RATES if self.agent.learns_policy else RATES


class Candidate(NamedTuple):
    alpha: float
    epsilon: float
    lam: float = 0.0
    optimism: float | None = 0.0
    """How far above the best value Q starts. With None it starts at 0."""

    def agent(self, family: Family, scale: Scale) -> Agent:
        """The family's agent, with what it leaves out taken from here."""
        start = 0.0 if self.optimism is None else _rounded(scale.value + self.optimism, scale.near)
        # Off-policy, exploring biases nothing, and α = c/n lets rare pairs go on learning to the end.
        keeps_exploring = family.by_visits and family.agent.converges_to == "optimal"
        ours = {
            "alpha": ByVisits(scale=self.alpha)
            if family.by_visits
            else Linear(scaled_rate(self.alpha, family.sensitivity)),
            "epsilon": self.epsilon if keeps_exploring else Linear(self.epsilon),
            "lam": self.lam,
            "initial_q": start,
        }
        settings: dict[str, Any] = {name: ours[name] for name in family.agent.left_out}
        return replace(family.agent, **settings)


STANDARD = Candidate(0.1, 0.1)
"""Sound on most problems, and so the choice where pilots cannot tell it from the best."""


def first_candidates(family: Family, scale: Scale) -> list[Candidate]:
    """A wide spread. Among equals the first wins, so one that explores leads: it may yet find more."""
    if family.agent.learns_policy:
        return [Candidate(alpha, RATES[0]) for alpha in POLICY_RATES[::2]]
    alphas = (3.0, 30.0) if family.by_visits else (0.01, 0.1) if family.traces else (0.1, 0.3)
    lam = 0.9 if family.traces else 0.0
    starts = 0.0, None if scale.ends else -scale.near
    grid = [
        Candidate(alpha, epsilon, lam, start)
        for alpha, epsilon, start in product(alphas, (0.1, 0.01, 1.0), starts)
    ]
    if family.traces:
        grid += [Candidate(0.03, 0.3, lam) for lam in (0.5, 0.8)]
    return [_explorer(family, scale), *grid]


def neighbours(best: Candidate, family: Family, scale: Scale) -> list[Candidate]:
    """The best so far, and a step each way along each setting."""
    if family.agent.learns_policy:
        # Too large a step wrecks a policy for good, and in a short pilot a wreck can beat a slow start.
        return [best, *(best._replace(alpha=alpha) for alpha in POLICY_RATES if alpha <= 10 * best.alpha)]
    if best.optimism is None:
        starts = [0.0, -scale.value / 2]
    elif abs(best.optimism) > 2 * scale.near:
        starts = [0.0, best.optimism / 3]
    else:
        starts = [0.0, scale.near, -scale.near]
    # Where steps cost and nothing is random, Q starting at 0 explores enough, and any ε only misleads.
    greedy = family.plain and scale.certain and scale.ends and scale.value < 0
    return [
        *[Candidate(0.3, 0.0, optimism=None)] * greedy,
        best,
        *[STANDARD] * family.plain,
        # Slower to start than any other, and in the end the best where most states are rarely seen.
        *[Candidate(30.0, 1.0, optimism=None if scale.ends else 0.0)] * family.by_visits,
        *(best._replace(alpha=alpha) for alpha in _beside(best.alpha, family.alphas)),
        *(best._replace(epsilon=epsilon) for epsilon in _beside(best.epsilon, EPSILONS)),
        *(best._replace(lam=lam) for lam in (_beside(best.lam, LAMBDAS) if family.traces else ())),
        *(best._replace(optimism=start) for start in starts),
        best._replace(epsilon=1.0),  # slow to start, so the first round may have passed it over
        _explorer(family, scale),
    ]


def finalists(best: Candidate, family: Family) -> list[Candidate]:
    """For a longer pilot, which wants a smaller α. The first two are the likeliest."""
    slower = best._replace(alpha=min(best.alpha, *_beside(best.alpha, family.alphas)))
    return [
        slower,
        *[STANDARD] * family.plain,
        *(
            slower._replace(alpha=alpha)
            for alpha in sorted(_beside(slower.alpha, family.alphas), reverse=True)
        ),
        *(slower._replace(epsilon=epsilon) for epsilon in _beside(best.epsilon, EPSILONS)),
    ]


def _explorer(family: Family, scale: Scale) -> Candidate:
    """Optimism leads down long runs of unrewarding choices, where ε would never get to the end."""
    return Candidate(30.0 if family.by_visits else 0.3, 0.01, 0.8 if family.traces else 0.0, scale.far)


def _beside(value: float, ladder: Sequence[float]) -> Iterator[float]:
    place = ladder.index(value)
    return (ladder[other] for other in (place - 1, place + 1) if 0 <= other < len(ladder))


def _rounded(value: float, precision: float) -> float:
    """Short enough to read, and within a tenth of `precision`."""
    return round(value, 1 - math.floor(math.log10(precision))) + 0.0
