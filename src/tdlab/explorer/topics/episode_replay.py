"""View 5, second scene: one episode on the cliff, update by update."""

from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from tdlab.agents.exploration import epsilon_greedy
from tdlab.api import train
from tdlab.explorer.cliff_world import ACTIONS, CLIFF, MAX_STEPS, cell_of, move
from tdlab.explorer.drawing import entitle, panels, ring
from tdlab.explorer.scenes import SEED, Answer, Choice, Scene, Slider, evenly
from tdlab.explorer.single_update import METHODS, STEP_LABELS, Step
from tdlab.explorer.topics.cliff import ALPHA, EPSILON
from tdlab.learning.learner import Learner
from tdlab.problems.grids.text_maps import CLIFF_REWARD
from tdlab.support.arrays import Floats
from tdlab.views.plots.heat_maps import heat_map, value_limits
from tdlab.views.render.document import Block, Facts, Section, counted
from tdlab.views.style import METHOD_COLOURS, tidy

LONGEST = 50
_NEXT_VALUES = dict(zip(METHODS, ("Q(S′, A′)", "Mean Q(S′, ·)", "max Q(S′, ·)"), strict=True))


class Frame(NamedTuple):
    state: int
    action: int
    reward: float
    next_state: int
    next_action: int | None
    """None at the goal."""
    step: Step
    q: Floats
    """After the update."""


@lru_cache(8)
def play(method: str, alpha: float, epsilon: float, episode: int) -> list[Frame]:
    """Train for the episodes before this one, and then record it."""
    agent = METHODS[method](alpha=alpha, epsilon=epsilon, gamma=CLIFF.gamma)
    if episode > 1:
        before = train(CLIFF, agent, episodes=episode - 1, seed=SEED, max_steps=MAX_STEPS, progress=False)
        agent = replace(agent, initial_q=before.q[0])
    learner = Learner(agent, CLIFF.n_states, CLIFF.n_actions, SEED)
    rng = np.random.default_rng([SEED, episode])

    def choose(state: int) -> int:
        return int(rng.choice(CLIFF.n_actions, p=epsilon_greedy(learner.q[state], epsilon)))

    frames: list[Frame] = []
    state = int(CLIFF.start.argmax())
    action: int | None = choose(state)
    while action is not None and len(frames) < LONGEST:
        reward, next_state, terminated = move(state, action)
        next_action, estimate = None if terminated else choose(next_state), learner.q[state, action]
        target, delta = learner.update(state, action, reward, next_state, next_action, terminated)
        step = Step(estimate, target, delta, learner.q[state, action])
        frames.append(Frame(state, action, reward, next_state, next_action, step, learner.q))
        state, action = next_state, next_action
    return frames


def compute(update: int, method: str, episode: int, alpha: float, epsilon: float) -> Answer:
    frames = play(method, alpha, epsilon, episode)
    shown = frames[:update]
    now = shown[-1]
    following = (
        "the goal" if now.next_action is None else f"{cell_of(now.next_state)}, {ACTIONS[now.next_action]}"
    )
    facts = {"S, A": f"{cell_of(now.state)}, {ACTIONS[now.action]}", "R": now.reward, "S′, A′": following}
    facts |= {
        _NEXT_VALUES[method]: round(now.step.target - now.reward, 9),
        "α, γ": f"{alpha:g}, {CLIFF.gamma:g}",
    }
    blocks: list[Block] = [Facts(facts | dict(zip(STEP_LABELS, np.round(now.step, 9), strict=True)))]
    if now is frames[-1]:
        ending = "ends" if now.next_action is None else "is cut"
        blocks.append(f"The episode {ending} here, after {counted(len(frames), 'update')}.")
    figure = _draw(frames, shown, METHOD_COLOURS[METHODS[method].method])
    return Answer([Section(f"Update {len(shown)} of {len(frames)}", blocks)], figure)


def _draw(frames: list[Frame], shown: list[Frame], colour: str) -> Figure:
    figure, (where, errors) = panels((0.9, 1.85, 7.2, 2.05), (0.9, 0.5, 7.2, 1.15))
    now = shown[-1]
    limits = value_limits(CLIFF, frames[0].q.max(axis=1), frames[-1].q.max(axis=1))
    heat_map(CLIFF, now.q.max(axis=1), label="Learned value", limits=limits, ax=where)
    # A fall is drawn as a gap, not as a walk back to the start.
    trail = [
        place
        for frame in shown
        for place in (cell_of(frame.state), cell_of(frame.next_state), (np.nan, np.nan))
        if frame.reward != CLIFF_REWARD
    ]
    rows, columns = np.reshape(trail, (-1, 2)).T
    where.plot(columns, rows, color="white", linewidth=4.2, solid_capstyle="round")
    where.plot(columns, rows, color=colour, linewidth=2.2, solid_capstyle="round")
    ring(where, cell_of(now.next_state), "S'")
    ring(where, cell_of(now.state), "S")
    entitle(where, "The episode so far, over max Q")

    deltas = [frame.step.delta for frame in frames]
    colours = [(colour, 1 if index < len(shown) else 0.2) for index in range(len(frames))]
    errors.bar(range(1, len(frames) + 1), deltas, color=colours)
    errors.locator_params(axis="x", integer=True)
    if np.ptp(deltas) > 20:  # a fall must not flatten the other steps
        errors.set_yscale("symlog")
        errors.set_yticks(
            [tick for tick in (-100, -10, -1, 1, 10, 100) if min(deltas) <= tick <= max(deltas)]
        )
        errors.yaxis.set_major_formatter("{x:g}")
    tidy(errors, "Update", "Error δ")
    return figure


SCENE = Scene(
    "Replay of one episode",
    "One episode, one update at a time: click the first slider, and step with the arrow keys. Each update "
    "changes one number, that of the action just taken. Compare an early episode with a late one. "
    "Cells are named (row, column).",
    [
        r"\delta = \text{target} - Q(S, A)",
        r"Q(S, A) \leftarrow Q(S, A) + \alpha\, \delta",
    ],
    {
        "update": Slider("Update", 10, evenly(1, LONGEST, 1)),
        "method": Choice("Method", "SARSA", list(METHODS)),
        "episode": Slider("Episode", 1, (1, 2, 5, 10, 20, 50, 100, 200, 500)),
        "alpha": ALPHA,
        "epsilon": EPSILON,
    },
    compute,
)
