"""SARSA against Q-learning on the cliff, and their greedy routes at three values of ε beside the exact one.

Q-learning learns the shortest route whatever ε is, and pays for it while exploring. SARSA learns a route
that allows for its own random steps.
"""

from pathlib import Path

import matplotlib.pyplot as plt

import tdlab

EPSILONS = (0.01, 0.1, 0.3)


def main(folder: Path = Path(), episodes: int = 20_000, runs: int = 100) -> tdlab.Comparison:
    cliff, methods = tdlab.load("cliff-walking"), ["sarsa", "q-learning"]
    classic = tdlab.compare(cliff, methods, alpha=0.5, epsilon=0.1, episodes=500, runs=10 * runs, seed=0)
    # With large steps, a few early falls scare SARSA onto the top row for good. Small ones let it settle.
    settled = tdlab.compare(
        cliff,
        methods,
        alpha=tdlab.Linear(0.05),
        epsilon=EPSILONS,
        episodes=episodes,
        runs=runs,
        seed=0,
        pick_by=None,
    )
    print(settled.table()[["agent", "final_mean", "greedy_median", "exploring_median", "exploring_best"]])

    figure = plt.figure(figsize=(11, 7.6), layout="constrained")
    top, bottom = figure.subfigures(2, height_ratios=[1, 1.15])
    classic.plot_curves(ax=top.subplots()).set_title("α = 0.5, ε = 0.1", loc="left")
    for row, epsilon in zip(bottom.subplots(3, 3), EPSILONS, strict=True):
        shown = {name: settled.result(f"{name}, epsilon={epsilon}", "median") for name in classic.labels}
        shown["Exact best"] = tdlab.solve(cliff, epsilon)
        for ax, (name, source) in zip(row, shown.items(), strict=True):
            tdlab.plot.routes(source, ax=ax).set_title(f"{name}, ε = {epsilon}", loc="left", size=10)
    tdlab.plot.save_figure(figure, folder / "cliff-routes.png", overwrite=True)
    plt.close(figure)
    return settled


if __name__ == "__main__":
    main()
