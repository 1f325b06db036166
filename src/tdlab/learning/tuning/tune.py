"""Choosing what an agent leaves out, and how long to train where that is left out too.

The choice depends on the problem, the agent, the budget and the seed, and on nothing else.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

from tdlab.agents.agent import Agent
from tdlab.agents.features.tile_coder import DEFAULT_TILINGS
from tdlab.agents.methods.sarsa import Sarsa
from tdlab.agents.schedules import Linear
from tdlab.errors import InputError
from tdlab.learning.budget import Budget, budget_for, sensitivity_of, with_defaults, with_restarts
from tdlab.learning.engine.choose_features import layout_for
from tdlab.learning.engine.run_batch import Progress
from tdlab.learning.scoring.reference_values import never_ends_undiscounted
from tdlab.learning.tuning.candidates import MEMORIES, RATES, STANDARD, Family
from tdlab.learning.tuning.pilots import Earned, Pilots
from tdlab.learning.tuning.race import FEWEST_PLAYED, Race, rank
from tdlab.learning.tuning.ranges import observed_bounds
from tdlab.problems import Problem
from tdlab.problems.live_environment import Live
from tdlab.problems.model import Model

PARTS = (256, 64, 16)
LAST_PART = 4
"""The pilots of each round have one of so many parts of the budget. Easy problems skip the last round."""
SHORTEST_PILOT = {"steps": 1_000, "episodes": 5}
OTHER_LOOPS_FROM = 50_000
"""Pilots shorter than this would not repay compiling another loop."""
MEMORY_ROUNDS = ((128, 4), (32, 2), (8, 2))
"""The part of the budget, and how many kinds of memory then go on."""
STEPS_PER_PAIR_REMEMBERED = 100
"""A memory that leaves less of the budget than this for each pair is tried one shorter, or not at all."""
MOST_RANGE_STEPS = 10_000

TILE_STEPS, STEPS_PER_PAIR, LARGE_MODEL_STEPS = 2_500_000, 500, 20_000_000
GROWTH = 4
MOST_WORK = 2.5e9
"""A budget grows until its steps, times their `_cost`, come to this."""


class Tuning(NamedTuple):
    """What pilots chose, and what they took."""

    chosen: tuple[str, ...]
    pilots: int
    steps: int
    """Of training and of play, in all."""


class _Outcome(NamedTuple):
    agent: Agent
    tuning: Tuning | None
    improving: bool = False


@dataclass(frozen=True, eq=False)
class Tuner:
    problem: Problem
    seed: int
    threads: int
    restarts: bool
    """Whether each agent's episodes are cut where it needs that, as the user has set no limit."""
    progress: Progress | None = None

    def default_budget(self, agents: Sequence[Agent], max_steps: int | None) -> Budget:
        """Longer if plain SARSA's pilots were still improving, so that all tuned agents get the same.

        Beside an agent with rates of its own, they get the budget that it would.
        """
        if not all("alpha" in agent.left_out for agent in agents):
            return budget_for(self.problem, max_steps=max_steps)
        budget = _usual_budget(self.problem, max_steps)
        most = int(float(f"{MOST_WORK / _cost(self.problem):.1g}"))
        if isinstance(self.problem, Live) or _hidden(self.problem) or most <= budget.size:
            return budget
        improving = self._outcome(Sarsa(), budget).improving
        return replace(budget, steps=min(GROWTH * budget.size, most)) if improving else budget

    def tune(self, agent: Agent, budget: Budget) -> tuple[Agent, Tuning | None]:
        """The agent as it will be trained. A small budget has no pilots, and gets the fixed defaults."""
        outcome = self._outcome(agent, budget) if agent.needs_tuning else _Outcome(agent, None)
        return with_defaults(outcome.agent, self.problem, budget), outcome.tuning

    @cached_property
    def _known(self) -> dict[tuple[Agent, Budget], _Outcome]:
        return {}

    def _outcome(self, agent: Agent, budget: Budget) -> _Outcome:
        usual = _usual_budget(self.problem, None)
        most = usual.size if usual.unit == budget.unit else 2_000 if budget.episodes else 200_000
        key = agent, budget.resized(min(budget.size, most))
        if key not in self._known:
            self._known[key] = self._search(*key)
        found = self._known[key]
        chosen = replace(found.agent, compiled=agent.compiled)
        if found.improving and budget.size >= 2 * most and agent.converges_to == "optimal":
            # Pilots far shorter than the training undervalue exploration. On-policy, more would bias Q.
            more = min((rate for rate in RATES if rate > chosen.epsilon.start), default=1.0)
            chosen = replace(chosen, epsilon=Linear(more))
        return found._replace(agent=chosen)

    def _search(self, given: Agent, budget: Budget) -> _Outcome:
        problem, agent, auto = self.problem, given, given.memory == "auto"
        parts = rounds_for(budget)
        if "alpha" in given.left_out and never_ends_undiscounted(problem):
            agent = _changed(problem, agent, average_reward=True) or agent
        if not parts and not auto:
            return _Outcome(agent, None)
        layout_for(problem, replace(agent, memory=1) if auto else agent)  # refuses before any work is done

        pilots, size = Pilots(problem, self.seed, self.threads), budget.steps or 50 * budget.size
        if show := self.progress:
            pilots.tick = lambda: show(pilots.steps / (pilots.steps + size))
        if "alpha" in given.left_out and agent.bounds is None:
            agent = replace(agent, bounds=observed_bounds(pilots, min(size // 16, MOST_RANGE_STEPS)))
        random, constant = pilots.play_blindly(agent, budget, max(size // 1024, FEWEST_PLAYED))
        blind = max(random, *constant.values(), key=lambda earned: earned.value)

        def budget_of(one: Agent) -> Budget:
            return with_restarts(budget, problem, one) if self.restarts else budget

        def raced(one: Agent) -> tuple[Race, bool]:
            race = Race(pilots, budget_of, random, blind)
            if auto:
                _race_memories(race, _memories(problem, one, size))
            return race, not auto and _race_rates(race, one, parts)

        found = None
        if "alpha" in given.left_out and _seems_endless(problem, [random, *constant.values()]):
            with suppress(InputError):  # raised if an episode ends after all
                found = raced(replace(agent, average_reward=True))
        race, improving = found or raced(agent)
        if not race.leaders:  # every pilot diverged, and the training will say so
            return _Outcome(replace(agent, memory=1) if auto else agent, None)
        best = race.leaders[0].agent
        before, after = given.settings(), best.settings()
        chosen = tuple(name for name in after if name not in before or (auto and name == "memory"))
        return _Outcome(best, Tuning(chosen, pilots.runs, pilots.steps), improving)


def rounds_for(budget: Budget) -> list[int]:
    """Those of PARTS that leave a pilot long enough."""
    return [part for part in PARTS if budget.size // part >= SHORTEST_PILOT[budget.unit]]


def _race_rates(race: Race, agent: Agent, parts: list[int]) -> bool:
    """Returns whether the last round still gained."""
    problem = race.pilots.problem
    plain, *others = _families(problem, agent)
    families = [plain]
    if _hidden(problem) or problem.n_observations is None:  # where a row stands for many states
        families, others = [*(family for family in others if family.traces), plain], []
    before = race.blind
    for part in parts:
        before = race.best
        race.round(families, part)
    if not race.best.beats(before) and race.best.beats(race.blind):
        if _as_good_as_standard(race) and (best := race.leaders[0]).candidate != STANDARD:
            # Settings that are level in a short pilot can part in a long training, either way.
            race.round([best.family], 2, [STANDARD, best.candidate])
            if race.standard and _as_good_as_standard(race):
                race.leaders = [race.standard]
        elif not _as_good_as_standard(race):
            _slow_down(race)
        return False
    leaders = race.leaders[:1]
    if leaders and others and race.length >= OTHER_LOOPS_FROM:
        race.round(others, parts[-1])
        # A rival that is level now often pulls ahead later. One that is behind is not worth its cost.
        rivals = [entry for entry in race.leaders[:1] if not leaders[0].earned.beats(entry.earned)]
        if race.blind.beats(race.best):  # nothing has been learned yet, so the scores say little
            rivals = [entry for entry in race.leaders if entry.family.by_visits] or rivals
        leaders += [entry for entry in rivals if entry.family in others]
        race.leaders = sorted(leaders, key=rank)
    before = race.best
    costly = race.length * parts[-1] * _cost(problem) > 0.8 * MOST_WORK
    race.round([entry.family for entry in leaders] or families, 2 * LAST_PART if costly else LAST_PART)
    if race.best.beats(before) or race.blind.beats(race.best):
        return True
    _slow_down(race)
    return False


def _slow_down(race: Race) -> None:
    """With α × steps near a pilot's, training takes that pilot's course with less noise, and no other."""
    if race.pilots.problem.n_observations is None:  # tiles go on gaining, too slowly for pilots to tell
        return
    if race.leaders and isinstance(alpha := (best := race.leaders[0]).agent.alpha, Linear):
        slower = Linear(float(f"{alpha.start / LAST_PART:.3g}"))
        race.leaders = [best._replace(agent=replace(best.agent, alpha=slower))]


def _as_good_as_standard(race: Race) -> bool:
    """Whether the best is no better than STANDARD, as far as noise lets one tell."""
    return bool(race.standard and not race.best.certain and not race.best.beats(race.standard.earned))


def _race_memories(race: Race, families: list[Family]) -> None:
    """`families` are simplest first. A longer memory learns later, so no round is skipped."""
    running = families
    for part, kept in MEMORY_ROUNDS:
        race.round(running, part)
        # A bit is of no use until, by luck, it is both set and read. Until it leads, it starts afresh.
        race.leaders = race.leaders[:1] + [e for e in race.leaders[1:kept] if not e.family.agent.memory_bits]
        leading = [entry.family for entry in race.leaders] or running
        running = [family for family in running if family in leading or family.agent.memory_bits]
    # So too the longer wins a close race, unless both have found the very same policy.
    close = [entry for entry in race.leaders if not race.best.beats(entry.earned)]
    if len({rank(entry) for entry in close}) > 1:
        race.leaders = [max(close, key=lambda entry: families.index(entry.family))]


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


def _cost(problem: Problem) -> int:
    """About how many values a step reads, with some for its overhead."""
    return 16 + (problem.n_actions if problem.n_observations else DEFAULT_TILINGS * (problem.n_actions + 8))


def _seems_endless(problem: Problem, played: Sequence[Earned]) -> bool:
    """Without a model, only play can say. Where every step pays the same, the point is to find an end."""
    if isinstance(problem, Model) or problem.gamma < 1 or problem.time_limit:
        return False
    return not any(earned.terminated for earned in played) and len({earned.value for earned in played}) > 1


def _hidden(problem: Problem) -> bool:
    return isinstance(problem, Model) and problem.hidden
