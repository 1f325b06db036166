"""View 5: the three methods on the cliff, with the risk that each one runs."""

from typing import Any, cast

import numpy as np

from tdlab.agents.policies.tabular_policy import Policy
from tdlab.api import train
from tdlab.exact.events import event_chance
from tdlab.explorer.cliff_world import CLIFF, FALLS, MAX_STEPS
from tdlab.explorer.drawing import entitle, legend_below, panels
from tdlab.explorer.scenes import SEED, Answer, Scene, Slider, evenly
from tdlab.explorer.single_update import METHODS
from tdlab.learning.scoring.scorecard import LATE, Scorecard, mean_of_last
from tdlab.views.plots.heat_maps import draw_route, heat_map, value_limits
from tdlab.views.plots.learning_curves import draw_learning
from tdlab.views.plots.routes import route_of
from tdlab.views.render.document import Block, Facts, Section, Table, share
from tdlab.views.style import METHOD_COLOURS
from tdlab.views.units import REWARDS

RUNS, EPISODES = 100, 500
ALPHA = Slider("Step size α", 0.5, evenly(0.1, 1, 0.1))
EPSILON = Slider("Exploration ε", 0.1, (0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4))


def compute(alpha: float, epsilon: float) -> Answer:
    budget: dict[str, Any] = {"episodes": EPISODES, "runs": RUNS, "seed": SEED, "max_steps": MAX_STEPS}
    results = {
        name: train(CLIFF, kind(alpha=alpha, epsilon=epsilon), **budget, progress=False)
        for name, kind in METHODS.items()
    }
    cards = [Scorecard(result) for result in results.values()]
    policies = [cast(Policy, card.result.policy(card.shown_run[0], epsilon)) for card in cards]
    risks = [event_chance(CLIFF, policy, FALLS) for policy in policies]

    figure, (*maps, curves) = panels(
        *((0.1, bottom, 3.3, 1.1) for bottom in (2.83, 1.44, 0.05)), (5.05, 0.55, 3.75, 3.35)
    )
    percents = [100 * risk.v for risk in risks]
    limits = (0, max(np.max(value_limits(CLIFF, *percents) or 0), 1))
    for ax, (name, kind), policy, percent in zip(maps, METHODS.items(), policies, percents, strict=True):
        label = "Chance of a fall (%)" if ax is maps[1] else ""
        heat_map(CLIFF, percent, label=label, colours="Purples", limits=limits, ax=ax)
        draw_route(ax, CLIFF, policy, METHOD_COLOURS[kind.method])
        entitle(ax, name)
    draw_learning(results, cards[:1], "returns", ax=curves)
    legend_below(curves)
    entitle(curves, f"Mean of {RUNS} runs each, 95% band")

    rows = [
        [name, REWARDS.mean(mean_of_last(result, "returns", LATE)), share(risk.value)]
        for (name, result), risk in zip(results.items(), risks, strict=True)
    ]
    best = cards[0].best_exploring
    assert best
    blocks: list[Block] = [
        Table(["", "return", "risk"], rows),
        Facts({f"Best possible at ε = {epsilon:g}": best.value}),
        f"Return: the mean over the last {LATE * EPISODES:g} episodes, ± its 95% interval. Risk: the exact "
        "chance of a fall in an episode, for the median run, whose greedy route is drawn.",
    ]
    for name, policy in zip(METHODS, policies, strict=True):
        if not route_of(CLIFF, policy).ends:
            blocks.append(f"In that run of {name}, the greedy route goes in circles.")
    return Answer([Section("While exploring", blocks)], figure)


SCENE = Scene(
    "Risk, routes and curves",
    "A step costs 1. A fall costs 100, and sends the agent back to the start. **Q-learning** finds the "
    "shortest route, and falls off it while exploring. **SARSA** and **Expected SARSA** keep their distance, "
    f"and earn more. Each move of a slider trains {len(METHODS) * RUNS} agents afresh.",
    [
        r"\text{risk}(s) = \sum_a \pi(a \mid s)\, \text{risk}(s, a)",
        r"\text{risk}(s, a) = 1 \text{ if it falls, else } \text{risk}(s')",
    ],
    {"alpha": ALPHA, "epsilon": EPSILON},
    compute,
)
