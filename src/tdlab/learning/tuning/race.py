"""A race among candidates, in rounds of pilots that each last four times as long as those before.

Each family of candidates climbs from its best so far, and only the leading families go on.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tdlab.agents.agent import Agent
from tdlab.learning.budget import Budget, with_defaults
from tdlab.learning.engine.choose_features import layout_for
from tdlab.learning.tuning.candidates import STANDARD, Candidate, Family, Scale, first_candidates, neighbours
from tdlab.learning.tuning.pilots import Earned, Pilots

MIN_PLAYED = 1_000


class Entry(NamedTuple):
    family: Family
    candidate: Candidate
    agent: Agent
    """Its schedules run over whatever budget it is given."""
    earned: Earned


@dataclass
class Race:
    pilots: Pilots
    budget_of: Callable[[Agent], Budget]
    """The training that the pilots are small copies of."""
    random: Earned
    blind: Earned
    """The better of random play and the best constant action."""
    leaders: list[Entry] = field(default_factory=list)
    """The best of each family in the last round, best first."""
    standard: Entry | None = None
    """That of the last round."""
    size: int = 0
    """The budget of each pilot in the last round."""
    steps: float = 0.0
    """How many steps that came to."""
    settled: bool = False
    """Whether the heats have stopped gaining, with a policy that beats blind play."""
    gaining: bool = False
    """Whether the last round beat the one before, or has yet to reach blind play."""

    def round(self, families: Sequence[Family], size: int, only: Sequence[Candidate] = ()) -> None:
        """Pilots with a budget of this size: of the best so far and its neighbours, or `only` of these."""
        known, played = {entry.family: entry.candidate for entry in self.leaders}, 0
        entries, scales = [], [self._scale(family.agent) for family in families]
        for family, scale in zip(families, scales, strict=True):
            near = neighbours(known[family], family, scale) if family in known else []
            candidates = only or near or first_candidates(family, scale)
            # Where the user has fixed a setting, several candidates make the same agent.
            agents: dict[Agent, Candidate] = {}
            for candidate in candidates:
                agents.setdefault(candidate.agent(family, scale), candidate)
            tried, budget = list(agents), self.budget_of(family.agent).resized(size)
            problem = self.pilots.problem
            completed = [with_defaults(agent, problem, budget) for agent in tried]
            batch = self.pilots.train(completed, layout_for(problem, tried[0]), budget)
            if not played:
                self.size, self.steps = size, float(batch.records["steps"].min())
                # A step of play is far cheaper than one with traces and backoff. A final is long enough.
                played = max(int(self.steps if family.traces and not only else self.steps / 3), MIN_PLAYED)
            scored = zip(tried, self.pilots.play(batch, played), batch.records["diverged"], strict=True)
            own = [
                Entry(family, agents[one], one, earned) for one, earned, diverged in scored if not diverged
            ]
            self.standard = next((entry for entry in own if entry.candidate == STANDARD), None)
            entries += sorted(own, key=rank)[:1]
        self.leaders = sorted(entries, key=rank) or self.leaders

    @property
    def best(self) -> Earned:
        return self.leaders[0].earned if self.leaders else self.blind

    @property
    def precise(self) -> bool:
        """Whether play could have shown a further gain of 1% of the lead over blind play.

        Where every episode earns the same, the score may be at a ceiling, which hides any gain.
        """
        return not self.best.certain and 2 * self.best.error < (self.best.value - self.blind.value) / 100

    @property
    def standard_is_level(self) -> bool:
        """Whether the best is no better than STANDARD, as far as noise lets one tell."""
        return bool(self.standard and not self.best.certain and not self.best.beats(self.standard.earned))

    def _scale(self, agent: Agent) -> Scale:
        best = max(self.best, self.blind, key=lambda earned: earned.value)
        value, gained = best.value, best.value - self.random.value
        near = gained / 10 if best.certain else best.deviation
        near = near if near > 1e-9 * abs(value) else abs(value) / 10 or 0.1
        far = 10 * max(gained, near)
        if agent.average_reward:  # differential values have no level, and gather over few of the steps
            return Scale(0.0, near / 10, far / 100, False)
        if agent.gamma is not None and agent.gamma != self.pilots.problem.gamma:
            length = 1 / (1 - agent.gamma) if agent.gamma < 1 else best.length
            value = best.reward_per_step * (min(length, best.length) if best.terminated else length)
        return Scale(value, near, far, best.terminated or self.random.terminated, best.certain)


def rank(entry: Entry) -> float:
    """Rounding must not part policies that earned the same."""
    return -float(f"{entry.earned.value:.12g}")
