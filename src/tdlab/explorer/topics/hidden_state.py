"""View 8: states that look alike, and the two remedies: traces and memory."""

from functools import cache, lru_cache

from matplotlib.axes import Axes

from tdlab.agents.methods.sarsa import Sarsa
from tdlab.agents.schedules import Linear
from tdlab.api import train
from tdlab.exact.pomdp.diagnose import Diagnosis, diagnose
from tdlab.experiments.statistics import summarise
from tdlab.explorer.drawing import RIGHT, Place, entitle, legend_below, panels
from tdlab.explorer.scenes import SEED, Answer, Scene, Slider, evenly
from tdlab.learning.scoring.scorecard import Scorecard
from tdlab.problems.builtin.pomdps import four_by_three, sutton_maze
from tdlab.problems.model import Model
from tdlab.views.plots.aliasing_map import plot_lookalikes
from tdlab.views.plots.learning_curves import draw_greedy_values, draw_learning
from tdlab.views.render.document import Facts, Section, Table, share

MAZE, SLIPPERY = sutton_maze(), four_by_three()
RUNS, STEPS, MAX_STEPS, ALPHA = 10, 300_000, 200, 0.02
DEFAULT_LAM = 0.9
_MAP: Place = (0.1, 1.45, 4.1, 2.4)


@cache
def _diagnosis(model: Model) -> Diagnosis:
    return diagnose(model, memory=1)


@lru_cache(64)
def _trained(model: Model, lam: float, memory: int = 1) -> Scorecard:
    agent = Sarsa(alpha=ALPHA, epsilon=Linear(0.2, 0), lam=lam, memory=memory)
    max_steps, checkpoints = (None, 10) if model.continuing else (MAX_STEPS, None)
    result = train(
        model,
        agent,
        steps=STEPS,
        runs=RUNS,
        seed=SEED,
        max_steps=max_steps,
        checkpoints=checkpoints,
        progress=False,
    )
    return Scorecard(result, exact=True)


def _draw_lookalikes(ax: Axes, model: Model) -> None:
    plot_lookalikes(_diagnosis(model), ax)
    entitle(ax, "Cells with the same number look alike")


def lookalikes(lam: float) -> Answer:
    card = {f"SARSA({value:g})": _trained(MAZE, value) for value in (0, lam)}
    # One scorecard gives the exact lines at every λ, so that its search is done once.
    baseline = _trained(MAZE, 0)
    figure, (where, curves) = panels(_MAP, RIGHT)
    _draw_lookalikes(where, MAZE)
    draw_learning({name: one.result for name, one in card.items()}, [baseline], "lengths", False, curves)
    curves.set_ylim(bottom=0)
    legend_below(curves)
    entitle(curves, f"While learning ({RUNS} runs, 95% band)")
    rows = [
        [
            name,
            share((one.result.scores("ending_chance") == 1).mean()),
            summarise(one.result.scores("expected_steps")).median,
        ]
        for name, one in card.items()
    ]
    assert baseline.best_greedy
    assert baseline.optimum
    exact = {
        "Best without memory": -baseline.best_greedy.score,
        "Seeing the state": -baseline.optimum.value,
    }
    note = "A run is sound if it reaches the goal from every start. Steps: the median run's mean over starts."
    sections = [
        Section("Greedy policies, scored exactly", [Table(["", "sound runs", "steps"], rows), note]),
        Section("Fewest steps of a deterministic policy", [Facts(exact)]),
    ]
    return Answer(sections, figure)


def memories(lam: float) -> Answer:
    card = {f"memory {memory}": _trained(SLIPPERY, lam, memory) for memory in (1, 2)}
    baselines = [_trained(SLIPPERY, DEFAULT_LAM, memory) for memory in (1, 2)]
    figure, (where, curves) = panels(_MAP, RIGHT)
    _draw_lookalikes(where, SLIPPERY)
    draw_greedy_values({name: one.result for name, one in card.items()}, baselines, curves)
    legend_below(curves)
    entitle(curves, f"Median and middle half of {RUNS} runs")
    rows = [
        [name, summarise(one.values).median, summarise(one.result.scores("reward_per_step")).median]
        for name, one in card.items()
    ]
    exact = {
        f"{'Best' if best.proved else 'Found'} with memory {best.policy.rows.memory}": best.score
        for one in baselines
        if (best := one.best_greedy)
    }
    assert baselines[0].optimum
    sections = [
        Section("Median greedy policy, scored exactly", [Table(["", "value", "reward per step"], rows)]),
        Section("Deterministic policies", [Facts(exact | {"Seeing the state": baselines[0].optimum.value})]),
    ]
    return Answer(sections, figure)


_LAM = Slider("Trace decay λ", DEFAULT_LAM, evenly(0, 1, 0.1))
LOOKALIKES = Scene(
    "Look-alike cells and traces",
    "In `sutton-maze` the agent sees only which of its eight neighbours are blocked. Cells that look alike "
    "share one row of Q, although they may want different moves (the arrows). One-step SARSA builds on those "
    "blurred values and goes in circles. **Traces** lean on real returns instead.",
    [
        r"G^\lambda = (1 - \lambda) \sum_{n \ge 1} \lambda^{n-1} [R_1 + \dots + \gamma^n Q(O_n, A_n)]",
    ],
    {"lam": _LAM},
    lookalikes,
)
MEMORY = Scene(
    "Memory",
    "In `four-by-three` the floor is slippery, and the agent sees only the walls to its left and right. "
    "No deterministic rule that goes by one observation does well. With a **memory** of two, a row "
    "of Q stands for the last two observations, which tell more cells apart.",
    [
        r"Q(O_t, A_t) \quad \longrightarrow \quad Q((O_{t-1}, O_t), A_t)",
    ],
    {"lam": _LAM},
    memories,
    also_warm=[{"lam": 0}],
)
