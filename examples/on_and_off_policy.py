"""A choice on which on-policy and off-policy control disagree, shown exactly.

The road pays 1. The ledge pays 2 for stepping on and −10 for stepping off. Q-learning values the ledge at 2,
as if it never explored there. An ε-greedy agent steps off with chance ε/2, so SARSA values it at 2 − 6ε and
takes the road once ε > 1/6.
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import tdlab
from tdlab.plot import Curve, Level, draw_curves
from tdlab.views.style import strokes

LEDGE = tdlab.from_dict(
    {
        "fork": {"left": [(1, "home", 1)], "right": [(1, "ledge", 0)]},
        "ledge": {"left": [(1, "home", 2)], "right": [(1, "home", -10)]},
        "home": {},
    },
    gamma=1,
    name="the ledge",
)
FORK, TO_LEDGE = 0, 1


def main(folder: Path = Path(), episodes: int = 20_000) -> tdlab.Comparison:
    tried = [0.05, 0.1, 0.25, 0.35, 0.5]
    methods = ["sarsa", "q-learning"]
    comparison = tdlab.compare(
        LEDGE,
        methods,
        alpha=tdlab.Linear(0.02),
        initial_q=3,
        epsilon=tried,
        episodes=episodes,
        seed=0,
        pick_by=None,
    )
    print(comparison.table()[["agent", "greedy_median", "exploring_median", "exploring_best"]])

    epsilons = np.linspace(0, 0.55, 56)
    on_policy = [tdlab.solve(LEDGE, epsilon).q[FORK, TO_LEDGE] for epsilon in epsilons]
    off_policy = np.full(len(epsilons), tdlab.solve(LEDGE).q[FORK, TO_LEDGE])
    figure, (values, earned) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
    on, off = strokes(methods)
    curves = [
        Curve(epsilons, on_policy, label="on-policy, as SARSA learns it", stroke=on),
        Curve(epsilons, off_policy, label="off-policy, as Q-learning does", stroke=off),
    ]
    draw_curves(
        curves, [Level(1, "the road")], xlabel="ε", ylabel="Exact Q of the ledge", clip=False, ax=values
    )
    for line in comparison.plot_sensitivity(score="exploring", ax=earned).lines:
        line.set(linestyle="none", marker="o")
    best = [tdlab.solve(LEDGE, epsilon).value for epsilon in epsilons]
    earned.plot(epsilons, best, ":", color="0.2", linewidth=1.2, label="exact best at each ε")
    earned.legend(frameon=False)
    tdlab.plot.save_figure(figure, folder / "on-and-off-policy.png", overwrite=True)
    plt.close(figure)
    return comparison


if __name__ == "__main__":
    main()
