"""The rounds of a race: which families of candidates run in each, and for how long."""

from collections.abc import Sequence
from dataclasses import replace

from tdlab.agents.agent import Agent
from tdlab.agents.features.tile_coder import DEFAULT_TILINGS
from tdlab.agents.schedules import Linear
from tdlab.learning.budget import Budget
from tdlab.learning.engine.alias_tables import CACHED_OUTCOMES
from tdlab.learning.tuning.candidates import Candidate, Family, finalists
from tdlab.learning.tuning.race import Race, rank
from tdlab.problems import Problem, is_hidden
from tdlab.problems.live_environment import Box, Live
from tdlab.problems.model import Model

HEATS = (256, 64, 16)
SEMIFINAL = 4
"""The pilots of each round have one of so many parts of the budget."""
SHORTEST_PILOT = {"steps": 1_000, "episodes": 5}
OTHER_LOOPS_FROM = 50_000
"""Pilots shorter than this would not repay compiling another loop."""
MAX_PILOT_WORK = 1e9
"""A pilot's steps, times their `step_cost`."""
MEMORY_ROUNDS = ((128, 4), (32, 2), (8, 2))
"""The part of the budget, and how many kinds of memory then go on."""


def step_cost(problem: Problem) -> int:
    """About how many values a step reads, with some for its overhead and for waiting on memory."""
    read = problem.n_actions
    if isinstance(box := problem.observations, Box):
        read = DEFAULT_TILINGS * (read + 4 * max(len(box.low), 2))
    waits = isinstance(problem, Model) and len(problem.outcomes.pair) > CACHED_OUTCOMES
    return read + (40 if waits else 16)


def heats_for(budget: Budget) -> list[int]:
    """The length of the pilots in each heat, leaving out those too short to tell anything."""
    return [size for part in HEATS if (size := budget.size // part) >= SHORTEST_PILOT[budget.unit]]


def race_rates(race: Race, families: Sequence[Family], budget: Budget) -> None:
    """The heats, and a semifinal unless they have settled. The plain family is the first of `families`."""
    problem = race.pilots.problem
    plain, *others = families
    running = [plain]
    if is_hidden(problem) or problem.n_observations is None:  # where a row stands for many states
        running, others = [*(family for family in others if family.traces), plain], []
    for size in heats_for(budget):
        before = race.best
        race.round(running, size)
    # Where the standard settings do as well as any, an apparent gain is more often luck.
    errors = 3 if race.standard_is_level else 2
    race.settled = not race.best.beats(before, errors) and race.best.beats(race.blind)
    if race.settled:
        return
    leaders = race.leaders[:1]
    if leaders and others and race.steps >= OTHER_LOOPS_FROM:
        race.round(others, race.size)
        # A rival that is level now often pulls ahead later. One that is behind is not worth its cost.
        rivals = [entry for entry in race.leaders[:1] if not leaders[0].earned.beats(entry.earned)]
        if race.blind.beats(race.best):  # nothing has been learned yet, so the scores say little
            rivals = [entry for entry in race.leaders if entry.family.by_visits] or rivals
        leaders += [entry for entry in rivals if entry.family in others]
        race.leaders = sorted(leaders, key=rank)
    size = min(budget.size, _longest_pilot(race)) // SEMIFINAL
    _round_for_gain(race, [entry.family for entry in leaders] or running, max(size, race.size))


def race_final(race: Race, budget: Budget) -> Agent:
    """Settings that are level in a short pilot can part in a long training, so the last is nearly as long."""
    problem, best = race.pilots.problem, race.leaders[0]
    live, easy = isinstance(problem, Live), race.settled and race.standard_is_level
    part = 4 if easy and not live else 2 if race.settled else 1
    size = min(budget.size // part, _longest_pilot(race))
    if size > race.size and (not race.best.certain if race.settled else not live):
        candidates = finalists(best.candidate, best.family)[: 2 if easy or live else None]
        _round_for_gain(race, [best.family], size, candidates)
        best = race.standard if race.standard and race.standard_is_level else race.leaders[0]
    if problem.n_observations is None:  # tiles go on gaining, too slowly for pilots to tell
        return best.agent
    # With α × steps kept, training takes the pilot's course with less noise. One that gains needs time too.
    return _slowed(best.agent, (budget.size / race.size) ** (0.5 if race.gaining else 1))


def race_memories(race: Race, families: list[Family], budget: Budget) -> None:
    """`families` are simplest first. A longer memory learns later, so no round is skipped."""
    running = families
    for part, kept in MEMORY_ROUNDS:
        race.round(running, max(budget.size // part, 1))
        # A bit is of no use until, by luck, it is both set and read. Until it leads, it starts afresh.
        race.leaders = race.leaders[:1] + [e for e in race.leaders[1:kept] if not e.family.agent.memory_bits]
        leading = [entry.family for entry in race.leaders] or running
        running = [family for family in running if family in leading or family.agent.memory_bits]
    # So too the longer wins a close race, unless both have found the very same policy.
    close = [entry for entry in race.leaders if not race.best.beats(entry.earned)]
    if len({rank(entry) for entry in close}) > 1:
        race.leaders = [max(close, key=lambda entry: families.index(entry.family))]


def _round_for_gain(
    race: Race, families: Sequence[Family], size: int, only: Sequence[Candidate] = ()
) -> None:
    before = race.best
    race.round(families, size, only)
    race.gaining = race.best.beats(before) or race.blind.beats(race.best)


def _longest_pilot(race: Race) -> int:
    """In the budget's unit."""
    return int(MAX_PILOT_WORK / step_cost(race.pilots.problem) * race.size / max(race.steps, 1))


def _slowed(agent: Agent, factor: float) -> Agent:
    if not isinstance(agent.alpha, Linear):
        return agent
    return replace(agent, alpha=Linear(float(f"{agent.alpha.start / factor:.2g}")))
