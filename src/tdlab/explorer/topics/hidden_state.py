"""View 8: states that look alike, and how traces cope with them."""

from functools import cache, lru_cache

from tdlab.agents.methods.sarsa import Sarsa
from tdlab.agents.schedules import Linear
from tdlab.api import train
from tdlab.exact.pomdp.diagnose import Diagnosis, diagnose
from tdlab.experiments.statistics import summarise
from tdlab.explorer.drawing import RIGHT, Place, entitle, legend_below, panels
from tdlab.explorer.scenes import SEED, Answer, Scene, Slider, evenly
from tdlab.learning.scoring.scorecard import Scorecard
from tdlab.problems.builtin.pomdps import sutton_maze
from tdlab.views.plots.aliasing_map import plot_lookalikes
from tdlab.views.plots.learning_curves import draw_learning
from tdlab.views.render.document import Facts, Section, Table, share

MAZE = sutton_maze()
RUNS, STEPS, MAX_STEPS, ALPHA = 10, 300_000, 200, 0.02
_MAP: Place = (0.1, 1.45, 4.1, 2.4)


@cache
def _diagnosis() -> Diagnosis:
    return diagnose(MAZE, memory=1)


@lru_cache(64)
def _trained(lam: float) -> Scorecard:
    agent = Sarsa(alpha=ALPHA, epsilon=Linear(0.2, 0), lam=lam)
    result = train(MAZE, agent, steps=STEPS, runs=RUNS, seed=SEED, max_steps=MAX_STEPS, progress=False)
    return Scorecard(result, exact=True)


def compute(lam: float) -> Answer:
    results = {f"SARSA({value:g})": _trained(value).result for value in (0, lam)}
    # One scorecard gives the exact lines at every λ, so that its search is done once.
    baseline = _trained(0)
    figure, (where, curves) = panels(_MAP, RIGHT)
    entitle(plot_lookalikes(_diagnosis(), where), "Cells with the same number look alike")
    draw_learning(results, [baseline], "lengths", clip=False, ax=curves)
    curves.set_ylim(bottom=0)
    legend_below(curves)
    entitle(curves, f"While learning ({RUNS} runs, 95% band)")
    rows = [
        [
            name,
            share((result.scores("ending_chance") == 1).mean()),
            summarise(result.scores("expected_steps")).median,
        ]
        for name, result in results.items()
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


SCENE = Scene(
    "Look-alike cells and traces",
    "In `sutton-maze` the agent sees only which of its eight neighbours are blocked. Cells that look alike "
    "share one row of Q, although they may want different moves (the arrows). One-step SARSA builds on those "
    "blurred values and goes in circles. **Traces** lean on real returns instead.",
    [
        r"G^\lambda = (1 - \lambda) \sum_{n \ge 1} \lambda^{n-1} [R_1 + \dots + \gamma^n Q(O_n, A_n)]",
    ],
    {"lam": Slider("Trace decay λ", 0.9, evenly(0, 1, 0.1))},
    compute,
)
