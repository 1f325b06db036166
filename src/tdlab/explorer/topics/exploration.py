"""View 4: the values that SARSA learns depend on how much it explores."""

from functools import cache, lru_cache

import numpy as np
from matplotlib.axes import Axes

from tdlab.agents.agent import Agent
from tdlab.agents.methods.q_learning import QLearning
from tdlab.agents.methods.sarsa import Sarsa
from tdlab.agents.schedules import Linear
from tdlab.api import train
from tdlab.exact.solving import solve
from tdlab.explorer.cliff_world import ACTIONS, CLIFF, GRID, MAX_STEPS
from tdlab.explorer.drawing import entitle, panels, ring
from tdlab.explorer.scenes import SEED, Answer, Choice, Scene, Slider
from tdlab.support.arrays import Floats
from tdlab.views.plots.heat_maps import draw_route, heat_map
from tdlab.views.plots.routes import route_of
from tdlab.views.render.document import Facts, Section, Table, number
from tdlab.views.style import INK, METHOD_COLOURS, tidy

CELLS = {"start": (3, 0), "above the start": (2, 0), "above the cliff": (2, 1)}
EPSILONS = (0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5)
RUNS, EPISODES = 10, 10_000
PRECISION = 1e-6


def route_length(epsilon: float) -> int:
    path = route_of(CLIFF, solve(CLIFF, epsilon).actions).path
    assert path is not None
    return len(path) - 1


@cache
def route_changes(low: float = 0, high: float = EPSILONS[-1]) -> dict[int, float]:
    """The ε from which the best route has each length, by bisection: more exploring never shortens it."""
    if route_length(low) == route_length(high):
        return {}
    if high - low < PRECISION:
        return {route_length(high): high}
    middle = (low + high) / 2
    return route_changes(low, middle) | route_changes(middle, high)


@lru_cache(2 * len(EPSILONS))
def learned_table(kind: type[Agent], epsilon: float) -> Floats:
    agent = kind(alpha=Linear(0.1, 0), epsilon=epsilon)
    result = train(CLIFF, agent, episodes=EPISODES, runs=RUNS, seed=SEED, max_steps=MAX_STEPS, progress=False)
    table: Floats = result.q.mean(axis=0)
    return table


def compute(epsilon: float, cell: str) -> Answer:
    state, best = GRID.states[CELLS[cell]], solve(CLIFF, epsilon)
    exact = {Sarsa: best.q[state], QLearning: solve(CLIFF).q[state]}
    learned = {kind: learned_table(kind, epsilon)[state] for kind in exact}
    rows = list(zip(ACTIONS, exact[Sarsa], learned[Sarsa], exact[QLearning], learned[QLearning], strict=True))
    changes = {f"{steps} steps from ε =": number(start, 3) for steps, start in route_changes().items()}
    sections = [
        Section(
            "Action values in the ringed cell",
            [
                Table(["", "best at ε", Sarsa.title, "Q*", QLearning.title], rows),
                f"Learned: the mean of {RUNS} runs of {EPISODES:,} episodes. An action that is seldom tried "
                "has not got there yet.",
            ],
        ),
        Section("The best route", [Facts({"Value while exploring": best.value, **changes})]),
    ]
    figure, (values, where, lengths) = panels(
        (0.8, 0.55, 3.4, 3.3), (4.9, 2.6, 3.15, 1.25), (4.9, 0.55, 3.9, 1.5)
    )
    _draw_values(values, exact, learned)
    heat_map(CLIFF, best.v, label="Exact value", ax=where)
    draw_route(where, CLIFF, best.actions)
    ring(where, CELLS[cell])
    entitle(where, f"Best route at ε = {epsilon:g}")
    _draw_lengths(lengths, epsilon)
    return Answer(sections, figure)


def _draw_values(ax: Axes, exact: dict[type[Agent], Floats], learned: dict[type[Agent], Floats]) -> None:
    places = np.arange(len(ACTIONS))
    for kind, shift in zip(exact, (-0.19, 0.19), strict=True):
        ax.bar(places + shift, learned[kind], 0.36, color=METHOD_COLOURS[kind.method], label=kind.title)
        label = "exact" if shift > 0 else ""
        ax.hlines(exact[kind], places + shift - 0.19, places + shift + 0.19, "black", label=label)
    ax.set_xticks(places, ACTIONS)
    ax.set_ylim(1.3 * min(values.min() for values in exact.values()), 0)
    ax.legend(loc="lower center", ncols=3, fontsize=8.5, edgecolor="none", columnspacing=1, handlelength=1.2)
    tidy(ax, "Action", "Action value")
    entitle(ax, "Learned and exact, in the ringed cell")


def _draw_lengths(ax: Axes, epsilon: float) -> None:
    lengths, starts = [route_length(0), *route_changes()], [0, *route_changes().values()]
    ax.stairs(lengths, [*starts, EPSILONS[-1]], baseline=None, color=INK, linewidth=1.5)
    ax.plot(epsilon, route_length(epsilon), "o", color=INK, clip_on=False)
    ax.set(xlim=(0, EPSILONS[-1]), ylim=(lengths[0] - 1, lengths[-1] + 1), yticks=lengths)
    tidy(ax, "Exploration ε", "Steps of that route")
    entitle(ax, "The ε at which the route changes")


SCENE = Scene(
    "Exploration changes the values",
    "**SARSA** learns what actions are worth to an agent that goes on exploring. The larger ε, the more a "
    "cell near the cliff costs, until a longer route is the better one. "
    "**Q-learning** learns Q\\*, the values of an agent that never errs, at any ε.",
    [
        r"Q(s, a) = r + \gamma\, (1 - \varepsilon)\, {\max}_b\, Q(s', b)",
        r"\qquad\qquad\quad +\, \gamma\, \varepsilon\, \text{mean}_b\, Q(s', b)",
    ],
    {"epsilon": Slider("Exploration ε", 0.1, EPSILONS), "cell": Choice("Cell", "start", list(CELLS))},
    compute,
)
