"""View 8: three kinds of memory, against the most that any agent can earn without seeing the state."""

from functools import lru_cache
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from tdlab.agents.methods.sarsa import Sarsa
from tdlab.agents.schedules import Linear
from tdlab.api import evaluate, train
from tdlab.exact.evaluation.evaluate import Evaluation
from tdlab.exact.solving import solve
from tdlab.explorer.drawing import entitle, legend_below, panels
from tdlab.explorer.scenes import SEED, Answer, Choice, Scene, Slider, evenly
from tdlab.learning.scoring.attainable import attainable
from tdlab.learning.scoring.scorecard import rank_runs
from tdlab.problems.builtin.pomdps import four_by_three, t_maze
from tdlab.support.arrays import Floats
from tdlab.views.plots.heat_maps import heat_map
from tdlab.views.render.document import Facts, Section, Table, number
from tdlab.views.reports.belief_bounds import between, share_attained
from tdlab.views.style import INK, colour_of, tidy
from tdlab.views.units import REWARDS

RUNS, STEPS = 9, 150_000
"""With an odd number of runs, the median is that of the run whose map is drawn."""
PROBLEMS = {model.name: model for model in (four_by_three(), t_maze())}
AGENTS: dict[str, dict[str, Any]] = {
    "No memory": {},
    "Memory 3": {"memory": 3},
    "With backoff": {"memory": 3, "backoff": True},
    "One bit": {"memory_bits": 1},
}


@lru_cache(128)
def _learned(problem: str, agent: str, lam: float) -> tuple[Floats, Floats]:
    """Each run's exact value, and how well the median run's rows tell each state from the others."""
    settings = Sarsa(alpha=Linear(0.05, 0), epsilon=Linear(0.3, 0), lam=lam, **AGENTS[agent])
    result = train(PROBLEMS[problem], settings, steps=STEPS, runs=RUNS, seed=SEED, progress=False)
    median = evaluate(result.problem, result.policy(rank_runs(result, result.scores())[RUNS // 2]))
    assert isinstance(median, Evaluation)
    return result.scores(), certainty(median.occupancy.toarray())


def certainty(occupancy: Floats) -> Floats:
    """(states,): Σ P(row | state) P(state | row), from (rows, states) visits. NaN if never visited."""
    visits = occupancy[occupancy.any(axis=1)]
    with np.errstate(invalid="ignore"):
        sure: Floats = (visits**2 / visits.sum(axis=1, keepdims=True)).sum(axis=0) / visits.sum(axis=0)
    return sure


def compute(problem: str, decay: float) -> Answer:
    model, learned = PROBLEMS[problem], {agent: _learned(problem, agent, decay) for agent in AGENTS}
    bounds, seeing = attainable(model), solve(model.fully_observed()).value
    assert bounds
    figure, (*maps, chart) = panels(
        *((left, bottom, 1.95, 1.65) for bottom in (2.2, 0.15) for left in (0.1, 2.15)),
        (6.05, 0.55, 2.75, 3.3),
    )
    for ax, (agent, (_, sure)) in zip(maps, learned.items(), strict=True):
        label = "Certainty (%)" if ax is maps[-1] else ""
        entitle(heat_map(model, 100 * sure, label=label, colours="YlGn", limits=(0, 100), ax=ax), agent)
    _draw_values(chart, {agent: values for agent, (values, _) in learned.items()}, bounds.low, seeing)

    medians = {agent: float(np.median(values)) for agent, (values, _) in learned.items()}
    rows = [[agent, value, share_attained(bounds, value)] for agent, value in medians.items()]
    optimum = between(REWARDS, *bounds.interval)
    copies = " The maze is drawn once for each goal." if problem == "t-maze" else ""
    notes = (
        "The belief optimum is the most that any memory can earn. The share counts up to it from a policy "
        f"that ignores what it sees, which is worth {number(bounds.blind)}.",
        "Certainty: how surely the median run's memory tells that cell from all others, as it follows its "
        f"greedy policy. A blank cell is never entered.{copies}",
    )
    facts = Facts({"Belief optimum": optimum, "Seeing the state": seeing})
    table = Table(["", "value", "share"], rows)
    return Answer([Section("Median greedy policy, scored exactly", [table, facts, *notes])], figure)


def _draw_values(ax: Axes, values: dict[str, Floats], belief: float, seeing: float) -> None:
    for place, runs in enumerate(values.values()):
        spread = place + np.linspace(-0.15, 0.15, len(runs))
        ax.plot(runs, spread, "o", color=colour_of("sarsa"), ms=4, alpha=0.7, label="" if place else "a run")
    ax.axvline(belief, color=INK, linestyle="--", linewidth=1, label="belief optimum")
    ax.axvline(seeing, color=INK, linestyle=":", linewidth=1, label="seeing the state")
    ax.set_yticks(range(len(values)), list(values))
    ax.set_ylim(len(values) - 0.5, -0.5)
    tidy(ax, "Exact value of the greedy policy", "")
    legend_below(ax, 2)
    entitle(ax, f"After {STEPS:,} steps")


SCENE = Scene(
    "Memory",
    "With a **memory** of 3, a row of Q is the last three observations; **backoff** adds tables for the last "
    "two and the last one, so that rare histories learn from common ones. That helps in `four-by-three`. In "
    "`t-maze` a sign must be carried down a corridor: only **a bit** that the agent sets lasts that long.",
    [r"Q = Q_1(O_t) + Q_2(O_{t-1}, O_t)", r"\qquad +\, Q_3(O_{t-2}, O_{t-1}, O_t)"],
    {
        "decay": Slider("Trace decay λ", 0.9, evenly(0.1, 1, 0.1)),
        "problem": Choice("Problem", "four-by-three", list(PROBLEMS)),
    },
    compute,
    also_warm=[{"problem": "t-maze"}],
)
