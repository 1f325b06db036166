"""View 1: the arithmetic of one SARSA update."""

from matplotlib.figure import Figure

from tdlab.agents.methods.sarsa import Sarsa
from tdlab.explorer.drawing import entitle, legend_below, panels
from tdlab.explorer.scenes import Answer, Scene, Slider, Switch, evenly
from tdlab.explorer.single_update import STEP_LABELS, Step, updated
from tdlab.views.render.document import Facts, Section, number
from tdlab.views.style import INK, METHOD_COLOURS, tidy


def compute(
    estimate: float, reward: float, next_value: float, alpha: float, gamma: float, terminal: bool
) -> Answer:
    step = updated(Sarsa(alpha=alpha, gamma=gamma), estimate, reward, [next_value], terminated=terminal)
    facts = Facts(dict(zip(STEP_LABELS, step, strict=True)))
    notes = ["Nothing follows a terminal state, so the target is the reward alone."] if terminal else []
    return Answer([Section("The update", [facts, *notes])], _draw(step, reward))


def _draw(step: Step, reward: float) -> Figure:
    blue = METHOD_COLOURS["sarsa"]
    spans = {
        "Estimate Q(S, A)": (0, step.estimate, "0.55"),
        "Reward R": (0, reward, "0.78"),
        "+ γ Q(S′, A′)": (reward, step.target, "0.78"),
        "Error δ": (step.estimate, step.target, (blue, 0.35)),
        "Step α δ": (step.estimate, step.new_estimate, (blue, 0.65)),
        "New estimate": (0, step.new_estimate, blue),
    }
    figure, (ax,) = panels((1.45, 0.55, 7.3, 3.3))
    starts, ends, colours = zip(*spans.values(), strict=True)
    lengths = [end - start for start, end in zip(starts, ends, strict=True)]
    bars = ax.barh(list(spans), lengths, 0.62, starts, color=colours)
    ax.bar_label(bars, [number(round(length, 9)) for length in lengths], padding=4)
    ax.axvline(step.estimate, color=INK, linestyle=":", linewidth=1.2, label="estimate")
    ax.axvline(step.target, color=blue, linestyle="--", linewidth=1.2, label="target")
    ax.set(xlim=(min(-1, *ends) - 2, max(6, *ends) + 2), ylim=(len(spans) - 0.4, -0.6))
    legend_below(ax, 2)
    tidy(ax, "Value", "")
    entitle(ax, "A share α of the way to the target")
    return figure


_VALUES = evenly(-10, 10, 0.5)
SCENE = Scene(
    "One update",
    "The agent took action A in state S, was paid R, arrived in S′ and chose A′: hence the name SARSA. "
    "The reward plus the discounted next estimate is a fresher guess, the **target**. "
    "The old estimate moves a share α of the way there.",
    [
        r"\delta = R + \gamma\, Q(S', A') - Q(S, A)",
        r"Q(S, A) \leftarrow Q(S, A) + \alpha\, \delta",
    ],
    {
        "estimate": Slider("Q(S, A)", 1, _VALUES),
        "reward": Slider("Reward R", 2, _VALUES),
        "next_value": Slider("Q(S′, A′)", 3, _VALUES),
        "alpha": Slider("Step size α", 0.5, evenly(0, 1, 0.05)),
        "gamma": Slider("Discount γ", 0.9, evenly(0, 1, 0.05)),
        "terminal": Switch("S′ is terminal"),
    },
    compute,
)
