"""View 6: why the values converge, and under which schedules."""

from functools import lru_cache

import numpy as np
from matplotlib.axes import Axes

from tdlab.agents.methods.sarsa import Sarsa
from tdlab.api import train
from tdlab.exact.bellman import distance, optimality_operator
from tdlab.exact.solving import solve
from tdlab.explorer.drawing import LEFT, RIGHT, RIGHT_MAP, entitle, legend_below, panels
from tdlab.explorer.scenes import SEED, Answer, Scene, Slider, evenly
from tdlab.formats.loading import load
from tdlab.learning.result import Result
from tdlab.problems.builtin.mdps import tiny
from tdlab.problems.builtin.pomdps import four_by_three
from tdlab.problems.model import Model
from tdlab.views.plots.draw_curves import Curve, draw_curves
from tdlab.views.plots.heat_maps import heat_map, value_limits
from tdlab.views.plots.learning_curves import error_curves
from tdlab.views.render.document import Block, Facts, Section, Table, counted
from tdlab.views.style import INK, Stroke, strokes, tidy
from tdlab.views.units import REWARDS

SWEEPS = 30
SLIPPERY, NOISY = four_by_three().fully_observed(), tiny(noise=0.5)
RUNS, STEPS = 10, 100_000
FALLING_ALPHA, FALLING_EPSILON = "1/n^0.7", "100/n"


def contraction(gamma: float, sweeps: int) -> Answer:
    model = load(SLIPPERY, gamma)
    assert isinstance(model, Model)
    best, tables = solve(model), [np.zeros(model.legal.shape)]
    for _ in range(SWEEPS):
        tables.append(optimality_operator(model, tables[-1]))
    counts = np.arange(SWEEPS + 1)
    distances = np.array([distance(table, best.q) for table in tables])
    bounds = distances[0] * gamma**counts

    figure, (chart, where) = panels(LEFT, RIGHT_MAP)
    curves = [
        Curve(counts, distances, label="distance from Q*", stroke=Stroke(INK)),
        Curve(counts, bounds, label="bound: × γ at each sweep", stroke=Stroke("0.55", "--")),
    ]
    draw_curves(curves, xlabel="Sweeps", ylabel="Largest error of Q", clip=False, ax=chart)
    chart.plot(sweeps, distances[sweeps], "o", color=INK, clip_on=False)
    chart.set_ylim(bottom=0)
    entitle(chart, "Applying the operator to Q = 0")
    values = tables[sweeps].max(axis=1)
    heat_map(model, values, label="max Q", limits=value_limits(model, values, best.v), ax=where)
    entitle(where, f"A slippery grid, after {counted(sweeps, 'sweep')}")
    facts = {
        "Distance from Q*": distances[sweeps],
        "Bound": bounds[sweeps],
        "Ratio to the sweep before": distances[sweeps] / distances[sweeps - 1],
    }
    note = "The ratio never exceeds γ. The problem is four-by-three, with the state in full view."
    return Answer([Section(f"After {counted(sweeps, 'sweep')}", [Facts(facts), note])], figure)


@lru_cache(8)
def _trained(alpha: float | str, epsilon: float | str) -> Result:
    agent = Sarsa(alpha=alpha, epsilon=epsilon)
    return train(NOISY, agent, steps=STEPS, runs=RUNS, seed=SEED, checkpoints=40, progress=False)


def schedules(alpha: float, epsilon: float) -> Answer:
    best = solve(NOISY)
    results = {
        f"α = {step}, ε = {rate}": _trained(step, rate)
        for step in (alpha, FALLING_ALPHA)
        for rate in (epsilon, FALLING_EPSILON)
    }
    figure, (errors, visits) = panels(LEFT, RIGHT)
    error_curves(results, best, "rms", ax=errors)
    legend_below(errors, 2)
    entitle(errors, f"SARSA's distance from Q* ({RUNS} runs)")
    _draw_visits(visits, results)
    rows = [[name, REWARDS.mean(result.errors(best, "rms"))] for name, result in results.items()]
    bias = solve(NOISY, epsilon).q - best.q
    floor = np.sqrt(np.square(bias[NOISY.reachable]).mean())
    blocks: list[Block] = [
        Table(["", "RMS error"], rows),
        Facts({f"Exact limit at ε = {epsilon:g}": floor}),
        "n counts visits: to the pair for α, to the state for ε. Only the last row meets the conditions, "
        "and it starves the rare actions: convergence in the limit can be very slow.",
    ]
    return Answer([Section(f"After {STEPS:,} steps", blocks)], figure)


def _draw_visits(ax: Axes, results: dict[str, Result]) -> None:
    pairs = np.argwhere(NOISY.legal & NOISY.reachable[:, None])
    falling = list(zip(results.items(), strokes(["sarsa"] * len(results)), strict=True))[2:]
    for ((name, result), stroke), shift in zip(falling, (-0.2, 0.2), strict=True):
        counts = result.visits.mean(axis=0)[tuple(pairs.T)]
        ax.bar(np.arange(len(pairs)) + shift, counts, 0.4, label=name, color=stroke.colour)
    ax.set_xticks(range(len(pairs)), [f"{state}, {action}" for state, action in pairs])
    ax.set(yscale="log", ylim=(1, STEPS))
    ax.minorticks_off()
    legend_below(ax)
    tidy(ax, "State, action", "Visits per run")
    entitle(ax, "Visit counts")


CONTRACTION = Scene(
    "The Bellman operator",
    "An update is a noisy sample of the **Bellman operator** T, which backs up every pair at once from the "
    "model. Each sweep of T shrinks the distance between any two tables by a factor of γ at least. So there "
    "is one fixed point, Q\\*, and every start leads to it: slowly, if γ is near 1.",
    [
        r"(TQ)(s, a) = \mathbb{E}[R + \gamma\, {\max}_b\, Q(S', b)]",
        r"\| TQ - Q^* \|_\infty \le \gamma\, \| Q - Q^* \|_\infty",
    ],
    {
        "gamma": Slider("Discount γ", 0.9, [*evenly(0.5, 0.95, 0.05), 0.99]),
        "sweeps": Slider("Sweeps", 5, evenly(1, SWEEPS, 1)),
    },
    contraction,
)
SCHEDULES = Scene(
    "Constant or decaying α and ε",
    "SARSA on `tiny`, four states with noisy rewards. A **constant α** never averages the noise away. "
    "A **constant ε** leads to the values of an exploring agent, not to Q\\*. To reach Q\\*, both must "
    "decay, but so slowly that every action is still tried without end.",
    [
        r"\Sigma\, \alpha_n = \infty, \quad \Sigma\, \alpha_n^2 < \infty",
        r"\varepsilon_n \to 0, \quad \Sigma\, \varepsilon_n = \infty",
    ],
    {
        "alpha": Slider("Constant α", 0.1, (0.01, 0.02, 0.05, 0.1, 0.2, 0.5)),
        "epsilon": Slider("Constant ε", 0.3, evenly(0.05, 0.5, 0.05)),
    },
    schedules,
)
