"""View 3: the three methods' targets for one row of next-state values."""

import re
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from tdlab.agents.agent import Agent
from tdlab.agents.exploration import epsilon_greedy
from tdlab.agents.methods.expected_sarsa import ExpectedSarsa
from tdlab.agents.methods.q_learning import QLearning
from tdlab.agents.methods.sarsa import Sarsa
from tdlab.errors import InputError, check_number
from tdlab.explorer.drawing import entitle, legend_below, panels
from tdlab.explorer.scenes import Answer, Scene, Slider, Text, evenly
from tdlab.explorer.single_update import updated
from tdlab.support.arrays import Floats
from tdlab.views.plots.draw_curves import Curve, draw_curves
from tdlab.views.render.document import Facts, Section, Table, number
from tdlab.views.style import INK, METHOD_COLOURS, Stroke, tidy

MAX_ACTIONS, LARGEST = 8, 1e6
EPSILONS = np.linspace(0, 1, 41) ** 2
"""Close together near 0, where the spread grows fastest."""


def read_values(text: str) -> list[float]:
    """A comma between digits is a decimal one where spaces or semicolons part the numbers."""
    words = re.findall(r"[^\s;]*[^\s;,]", text.replace("−", "-"))
    if any(re.fullmatch(r"[-+]?\d+,\d+", word) for word in words):
        if len(words) == 1 or re.search(r",\s", text) or "." in text:
            raise InputError(
                f"in Q(S′, ·), a comma of {text!r} may be a decimal mark or part two numbers; "
                "write 1.5 for the one, and 1, 5 for the other."
            )
        words = [word.replace(",", ".") for word in words]
    words = [part for word in words for part in word.split(",") if part]
    if not 1 <= len(words) <= MAX_ACTIONS:
        raise InputError(f"Q(S′, ·) has {len(words):,} values; give 1 to {MAX_ACTIONS}, such as 1, 3, -0.5.")
    try:
        values = [float(word) for word in words]
    except ValueError:
        raise InputError(f"Q(S′, ·) is {text!r}; give numbers, such as 1, 3, -0.5.") from None
    return [check_number("a value of Q(S′, ·)", value, -LARGEST, LARGEST) for value in values]


def compute(values: str, epsilon: float, reward: float, gamma: float) -> Answer:
    row = read_values(values)

    def target(kind: type[Agent], action: int = 0) -> float:
        return updated(kind(epsilon=epsilon, gamma=gamma), 0, reward, row, action).target

    sampled = np.array([target(Sarsa, action) for action in range(len(row))])
    expected, best = target(ExpectedSarsa), target(QLearning)
    probabilities = epsilon_greedy(np.array(row), epsilon)
    mean, spread = _mean_and_spread(sampled, probabilities)
    facts = {
        QLearning.title: best,
        ExpectedSarsa.title: expected,
        "SARSA, mean": mean,
        "SARSA, standard deviation": spread.round(9),
    }
    by_action = list(zip(range(1, len(row) + 1), row, probabilities, sampled, strict=True))
    sections = [
        Section(f"Targets at ε = {epsilon:g}", [Facts(facts)]),
        Section("SARSA, by the action drawn", [Table(["A′", "Q(S′, A′)", "chance", "target"], by_action)]),
    ]
    figure, (left, right) = panels((0.7, 0.55, 2.8, 3.3), (4.4, 0.55, 4.4, 3.3))
    _draw_probabilities(left, row, probabilities)
    _draw_targets(right, row, sampled, best)
    right.axvline(epsilon, color=INK, linewidth=0.8)
    dots: Any = {"color": METHOD_COLOURS["sarsa"], "zorder": 3, "clip_on": False}
    # Tied actions have one target, and so one dot, which says how many it stands for.
    levels, which, ties = np.unique(sampled, return_inverse=True, return_counts=True)
    sizes = 12 + 220 * np.bincount(which, probabilities)
    right.scatter(np.full(len(levels), epsilon), levels, sizes, label="SARSA, sized by chance", **dots)
    side: Any = {"xytext": (10, -13)} if epsilon < 0.7 else {"xytext": (-10, -13), "ha": "right"}
    for level, count in zip(levels[ties > 1], ties[ties > 1], strict=True):
        right.annotate(f"{count} tied actions", (epsilon, level), textcoords="offset points", size=9, **side)
    legend_below(right, 2)
    return Answer(sections, figure)


def _mean_and_spread(sampled: Floats, probabilities: Floats) -> tuple[Floats, Floats]:
    """The actions lie along the last axis."""
    mean = probabilities @ sampled
    return mean, np.sqrt((probabilities * (sampled - mean[..., None]) ** 2).sum(axis=-1))


def _draw_probabilities(ax: Axes, row: list[float], probabilities: Floats) -> None:
    bars = ax.bar(range(len(row)), probabilities, 0.7, color="0.55")
    ax.bar_label(
        bars, [number(share, 3) for share in probabilities], padding=2, size=9 if len(row) < 6 else 7
    )
    texts = [number(value, 3) for value in row]
    crowded = max(map(len, texts)) * len(texts) > 28
    ax.set_xticks(range(len(row)), [*map(str, range(1, len(row) + 1))] if crowded else texts)
    ax.set_ylim(0, 1.08)
    tidy(ax, "Action" if crowded else "Each action's value Q(S′, a)", "Chance π(a | S′)")
    entitle(ax, "ε-greedy probabilities")


def _draw_targets(ax: Axes, row: list[float], sampled: Floats, best: float) -> None:
    mean, spread = _mean_and_spread(sampled, epsilon_greedy(np.array(row), EPSILONS[:, None]))
    lines = {QLearning: np.full_like(mean, best), ExpectedSarsa: mean}
    curves = [
        Curve(EPSILONS, y, label=kind.title, stroke=Stroke(METHOD_COLOURS[kind.method]))
        for kind, y in lines.items()
    ]
    draw_curves(curves, xlabel="Exploration ε", ylabel="Target", clip=False, ax=ax)
    band = (METHOD_COLOURS["sarsa"], 0.15)
    ax.fill_between(EPSILONS, mean - spread, mean + spread, facecolor=band, label="SARSA, mean ± 1 s.d.")
    entitle(ax, "The three targets")


SCENE = Scene(
    "The three targets",
    "An ε-greedy agent spreads ε over all actions, and splits the rest among the best. "
    "**SARSA** draws one action, so its target is noisy. **Expected SARSA** takes the mean of that draw: "
    "the same aim, without the noise. **Q-learning** takes the best, whatever ε is.",
    [
        r"\text{Expected SARSA:}\quad R + \gamma \sum_a \pi(a \mid S')\, Q(S', a)",
    ],
    {
        "values": Text("Q(S′, ·)", "1, 3, 3, -2"),
        "epsilon": Slider("Exploration ε", 0.2, evenly(0, 1, 0.05)),
        "reward": Slider("Reward R", 2, evenly(-10, 10, 0.5)),
        "gamma": Slider("Discount γ", 0.9, evenly(0, 1, 0.05)),
    },
    compute,
)
