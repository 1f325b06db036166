"""Choosing what an agent leaves out, and how long to train where that is left out too.

The choice depends on the problem, the agent, the budget and the seed, and on nothing else.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

from tdlab.agents.agent import Agent
from tdlab.agents.methods.sarsa import Sarsa
from tdlab.errors import InputError
from tdlab.learning.budget import (
    Budget,
    budget_for,
    for_updates,
    sensitivity_of,
    with_defaults,
    with_restarts,
)
from tdlab.learning.engine.choose_features import layout_for
from tdlab.learning.engine.run_batch import Progress
from tdlab.learning.scoring.reference_values import never_ends_undiscounted
from tdlab.learning.tuning.candidates import MEMORIES, Family
from tdlab.learning.tuning.pilots import Earned, Pilots
from tdlab.learning.tuning.race import MIN_PLAYED, Race
from tdlab.learning.tuning.ranges import observed_bounds
from tdlab.learning.tuning.rounds import heats_for, race_final, race_memories, race_rates, step_cost
from tdlab.problems import Problem, is_hidden
from tdlab.problems.live_environment import Live
from tdlab.problems.model import Model

STEPS_PER_PAIR_REMEMBERED = 100
"""A memory that leaves less of the budget than this for each pair is tried one shorter, or not at all."""
MAX_RANGE_STEPS = 10_000

TILE_STEPS, STEPS_PER_PAIR, LARGE_MODEL_STEPS = 2_500_000, 500, 20_000_000
GROWTH = 4
MAX_WORK = 2.5e9
"""A budget grows until its steps, times their `step_cost`, come to this."""


class Tuning(NamedTuple):
    """What pilots chose, and what they took."""

    chosen: tuple[str, ...]
    pilots: int
    steps: int
    """Of training and of play, in all."""


@dataclass(frozen=True, eq=False)
class Tuner:
    problem: Problem
    seed: int
    threads: int
    restarts: bool
    """Whether each agent's episodes are cut where it needs that, as the user has set no limit."""
    progress: Progress | None = None

    def default_budget(self, agents: Sequence[Agent], max_steps: int | None) -> Budget:
        """By whether plain SARSA's pilots were still gaining, so that all tuned agents get the same.

        Beside an agent with rates of its own, they get the budget that it would.
        """
        problem = self.problem
        if not all("alpha" in agent.left_out for agent in agents):
            return budget_for(problem, max_steps=max_steps, agents=agents)
        budget = _usual_budget(problem, max_steps)
        most = int(float(f"{MAX_WORK / step_cost(problem):.1g}"))
        if most > budget.size and not (isinstance(problem, Live) or is_hidden(problem)):
            race = self._race(Sarsa(), budget)
            if race.gaining:
                budget = budget.resized(min(GROWTH * budget.size, most))
            elif problem.n_observations is None and race.precise:  # with tiles, going on often does harm
                budget = budget.resized(budget.size // GROWTH)
        return for_updates(budget, agents)

    def tune(self, given: Agent, budget: Budget) -> tuple[Agent, Tuning | None]:
        """The agent as it will be trained. A small budget has no pilots, and gets the fixed defaults."""
        problem, auto = self.problem, given.memory == "auto"
        if auto or (given.needs_tuning and heats_for(budget)):
            race = self._race(given, budget)
            if race.leaders:  # otherwise every pilot diverged, and the training will say so
                best = race.leaders[0].agent if auto else race_final(race, budget)
                before, after = given.settings(), best.settings()
                chosen = tuple(name for name in after if name not in before or (auto and name == "memory"))
                best = with_defaults(replace(best, compiled=given.compiled), problem, budget)
                return best, Tuning(chosen, race.pilots.runs, race.pilots.steps)
        agent = _by_reward_per_step(problem, replace(given, memory=1) if auto else given)
        return with_defaults(agent, problem, budget), None

    @cached_property
    def _races(self) -> dict[tuple[Agent, Budget], Race]:
        return {}

    def _race(self, agent: Agent, budget: Budget) -> Race:
        """All but the final. Pilots are parts of the usual budget at most, so the race can be shared."""
        usual = _usual_budget(self.problem, None)
        most = usual.size if usual.unit == budget.unit else 2_000 if budget.episodes else 200_000
        key = agent, budget.resized(min(budget.size, most))
        if key not in self._races:
            self._races[key] = self._new_race(*key)
        return replace(self._races[key], pilots=replace(self._races[key].pilots))

    def _new_race(self, given: Agent, budget: Budget) -> Race:
        problem, agent, auto = self.problem, _by_reward_per_step(self.problem, given), given.memory == "auto"
        layout_for(problem, replace(agent, memory=1) if auto else agent)  # refuses before any work is done

        pilots, size = Pilots(problem, self.seed, self.threads), budget.steps or 50 * budget.size
        if show := self.progress:
            pilots.tick = lambda steps: show(steps / (steps + 4 * size))
        if "alpha" in given.left_out and agent.bounds is None:
            agent = replace(agent, bounds=observed_bounds(pilots, min(size // 16, MAX_RANGE_STEPS)))
        random, constant = pilots.play_blindly(agent, budget, max(size // 1024, MIN_PLAYED))
        blind = max(random, *constant.values(), key=lambda earned: earned.value)

        def budget_of(one: Agent) -> Budget:
            return with_restarts(budget, problem, one) if self.restarts else budget

        def raced(one: Agent) -> Race:
            race = Race(pilots, budget_of, random, blind)
            if auto:
                race_memories(race, _memories(problem, one, size), budget)
            else:
                race_rates(race, _families(problem, one), budget)
            return race

        if "alpha" in given.left_out and _seems_endless(problem, [random, *constant.values()]):
            with suppress(InputError):  # raised if an episode ends after all
                return raced(replace(agent, average_reward=True))
        return raced(agent)


def _by_reward_per_step(problem: Problem, agent: Agent) -> Agent:
    """The differential form of an agent that is left to tdlab, where values would be infinite."""
    if "alpha" in agent.left_out and never_ends_undiscounted(problem):
        return _changed(problem, agent, average_reward=True) or agent
    return agent


def _families(problem: Problem, agent: Agent) -> list[Family]:
    """The plain one first, and then those that the method and the features allow."""
    families = [Family(agent, sensitivity=sensitivity_of(problem, agent))]
    if "alpha" in agent.left_out and not agent.learns_policy and _changed(problem, agent, alpha="1/n"):
        families.append(Family(agent, by_visits=True))
    if "lam" in agent.left_out and _changed(problem, agent, lam=0.5):
        families.append(families[0]._replace(traces=True))
    return families


def _memories(problem: Problem, agent: Agent, steps: int) -> list[Family]:
    families: list[Family] = []
    seen = isinstance(problem, Model) and not problem.hidden
    for memory in MEMORIES[:1] if seen else MEMORIES:
        given = {name: value for name in memory if name != "memory" and (value := getattr(agent, name))}
        for length in (memory["memory"], memory["memory"] - 1):
            if one := _changed(problem, agent, **memory | given | {"memory": length}):
                pairs = layout_for(problem, one).n_rows * problem.n_actions
                if not families or pairs * STEPS_PER_PAIR_REMEMBERED <= steps:
                    families.append(Family(one, traces=_families(problem, one)[-1].traces))
                    break
    return list(dict.fromkeys(families))


def _changed(problem: Problem, agent: Agent, **settings: Any) -> Agent | None:
    """None if the method or the problem does not take these settings."""
    try:
        changed = replace(agent, **settings)
        layout_for(problem, replace(changed, memory=1) if changed.memory == "auto" else changed)
    except InputError:
        return None
    return changed


def _usual_budget(problem: Problem, max_steps: int | None) -> Budget:
    budget = budget_for(problem, max_steps=max_steps)
    if isinstance(problem, Model):
        enough = max(LARGE_MODEL_STEPS, int(float(f"{STEPS_PER_PAIR * problem.legal.sum():.1g}")))
        return replace(budget, steps=min(budget.size, enough))
    if budget.episodes and not isinstance(problem, Live):
        return Budget(None, TILE_STEPS, budget.max_steps)
    return budget


def _seems_endless(problem: Problem, played: Sequence[Earned]) -> bool:
    """Without a model, only play can say. Where every step pays the same, the point is to find an end."""
    if isinstance(problem, Model) or problem.gamma < 1 or problem.time_limit:
        return False
    return not any(earned.terminated for earned in played) and len({earned.value for earned in played}) > 1
