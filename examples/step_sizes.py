"""Sutton and Barto's Figure 6.3: three methods on the cliff against the step size, early and in the long run.

At full size this is about 7 billion steps. The exact lines are what each method earns once its table has
settled: the best ε-greedy policy for the SARSAs, and ε-greedy on the optimal table for Q-learning.
"""

from pathlib import Path

import matplotlib.pyplot as plt

import tdlab
from tdlab.agents.exploration import epsilon_greedy

ALPHAS = [tenths / 10 for tenths in range(1, 11)]
EPSILON = 0.1


def sweeps(scale: float = 1.0, **options) -> tuple[tdlab.Comparison, tdlab.Comparison]:
    """50,000 runs of 100 episodes, and 10 runs of 100,000."""
    shared = {"alpha": ALPHAS, "epsilon": EPSILON, "max_steps": 10**9, "seed": 0, "pick_by": None, **options}
    interim = tdlab.compare("cliff-walking", episodes=100, runs=round(50_000 * scale), **shared)
    return interim, tdlab.compare("cliff-walking", episodes=round(100_000 * scale), runs=10, **shared)


def main(folder: Path = Path(), scale: float = 1.0) -> tuple[tdlab.Comparison, tdlab.Comparison]:
    interim, long_run = sweeps(scale)
    print(long_run.table().pivot(index="method", columns="alpha", values="overall_mean").round(1).to_string())

    cliff = long_run.problem
    exact = {
        "best ε-greedy policy": tdlab.solve(cliff, EPSILON).value,
        "ε-greedy on the optimal table": tdlab.evaluate(
            cliff, epsilon_greedy(tdlab.solve(cliff).q, EPSILON)
        ).value,
    }
    figure, axes = plt.subplots(1, 2, figsize=(11, 4.4), sharey=True, layout="constrained")
    for ax, comparison in zip(axes, (interim, long_run), strict=True):
        comparison.plot_sensitivity("alpha", "overall", exact=False, ax=ax)
        for (name, value), dashes in zip(exact.items(), ("--", ":"), strict=True):
            ax.axhline(value, color="0.2", linestyle=dashes, linewidth=1, label=f"{name}: {value:.2f}")
        ax.set_title(f"{comparison.runs:,} runs of {comparison.budget}", loc="left")
        ax.get_legend().remove()
    axes[1].set(ylim=(-160, 0), ylabel="")
    axes[1].legend(loc="lower left", frameon=False)
    tdlab.plot.save_figure(figure, folder / "step-sizes.png", overwrite=True)
    plt.close(figure)
    return interim, long_run


if __name__ == "__main__":
    main()
