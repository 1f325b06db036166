"""View 7: eligibility traces carry a reward back along the path that led to it."""

import numpy as np

from tdlab.agents.methods.sarsa import Sarsa
from tdlab.exact.solving import solve
from tdlab.explorer.drawing import LEFT, RIGHT_MAP, entitle, panels
from tdlab.explorer.scenes import SEED, Answer, Scene, Slider, evenly
from tdlab.learning.learner import Learner
from tdlab.problems.grids.text_maps import from_map
from tdlab.problems.model import Model
from tdlab.support.arrays import Floats
from tdlab.views.plots.draw_curves import Curve, draw_curves
from tdlab.views.plots.heat_maps import heat_map
from tdlab.views.plots.routes import route_of
from tdlab.views.render.document import Facts, Section, counted
from tdlab.views.style import INK, Stroke, colour_of

CORRIDOR = """
    S......
    ######.
    .......
    .######
    ......G
"""
NOTICEABLE = 0.01


def walked(model: Model, agent: Sarsa, episodes: int) -> tuple[Floats, list[int]]:
    """Each state's learned value after walking straight to the goal that often, and the states on the way."""
    best = solve(model).actions
    path = route_of(model, best).path
    assert path is not None
    states, next_states, last = path[:-1], path[1:], np.arange(len(path) - 1) == len(path) - 2
    rewards = model.outcomes.reward[model.offsets[states * model.n_actions + best[states]]]
    learner = Learner(agent, model.n_states, model.n_actions, SEED)
    for _ in range(episodes):
        learner.replay(
            states, best[states], rewards, next_states, best[next_states], last, np.zeros_like(last)
        )
    return learner.q.max(axis=1), states.tolist()


def compute(lam: float, episodes: int, alpha: float, gamma: float) -> Answer:
    model = from_map(CORRIDOR, gamma, step_reward=0, rewards={"G": 1})
    values, states = walked(model, Sarsa(alpha=alpha, gamma=gamma, lam=lam), episodes)
    one_step, _ = walked(model, Sarsa(alpha=alpha, gamma=gamma), episodes)
    exact, backwards, steps = solve(model).v, states[::-1], np.arange(1, len(states) + 1)

    figure, (chart, where) = panels(LEFT, RIGHT_MAP)
    curves = [
        Curve(steps, exact[backwards], label="exact", stroke=Stroke(INK, ":")),
        Curve(steps, one_step[backwards], label="SARSA(0)", stroke=Stroke("0.55", "--")),
        Curve(steps, values[backwards], label=f"SARSA({lam:g})", stroke=Stroke(colour_of("sarsa"))),
    ]
    draw_curves(curves, xlabel="Steps from the goal", ylabel="Learned value", clip=False, ax=chart)
    chart.set_ylim(-0.02, 1.02)
    entitle(chart, f"After {counted(episodes, 'episode')}")
    heat_map(model, values, label="Learned value", limits=(0, values.max()), ax=where)
    entitle(where, f"SARSA({lam:g}), from top left to the star")
    facts = {
        "Next to the goal": values[states[-1]],
        "At the start": values[states[0]],
        "Exact, at the start": exact[states[0]],
        f"Cells above {NOTICEABLE:g}": f"{(values[states] > NOTICEABLE).sum()} of {len(states)}",
        "The same with λ = 0": f"{(one_step[states] > NOTICEABLE).sum()} of {len(states)}",
    }
    return Answer([Section(f"What SARSA({lam:g}) has learned", [Facts(facts)])], figure)


SCENE = Scene(
    "Traces",
    "The agent is led along a corridor, and only the last step pays: 1. One-step SARSA passes it back "
    "one cell in each episode. With **traces**, every pair visited stays eligible, fading by γλ at each "
    "step, and one error δ updates them all.",
    [
        r"e \leftarrow \gamma \lambda\, e, \quad e(S, A) \leftarrow 1",
        r"Q \leftarrow Q + \alpha\, \delta\, e",
    ],
    {
        "lam": Slider("Trace decay λ", 0.9, evenly(0, 1, 0.05)),
        "episodes": Slider("Episodes", 1, evenly(1, 30, 1)),
        "alpha": Slider("Step size α", 0.5, evenly(0.1, 1, 0.1)),
        "gamma": Slider("Discount γ", 0.95, [*evenly(0.7, 0.95, 0.05), 0.99]),
    },
    compute,
)
