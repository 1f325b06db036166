"""Two comparisons on mountain car, after Sutton and Barto's figures 10.4 and 12.11.

    python examples/mountain_car.py

The first varies n in n-step SARSA, and the second the kind of trace in SARSA(0.9). Both use 8 tilings and
ε = 0: values start at 0, which is optimistic enough to make the agent explore.
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import tdlab
from tdlab.views.style import PALETTE

ALPHAS = [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.8, 1.0]
MAX_STEPS = 5000
N_STEP = {f"n = {n}": tdlab.Sarsa(n_step=n) for n in (1, 2, 4, 8, 16)}
TRACES = {
    trace: tdlab.Sarsa(lam=0.9, trace=trace)
    for trace in ("true-online", "replacing", "clearing", "accumulating")
}
STUDIES = [("n-step SARSA", N_STEP, 50, (-330, -200)), ("SARSA(0.9)", TRACES, 20, (-550, -200))]


def mean_returns(agents: dict[str, tdlab.Agent], episodes: int, runs: int) -> np.ndarray:
    """(agents, step sizes, runs): the mean return of the first episodes; NaN where a run diverged."""
    budget = {"episodes": episodes, "runs": runs, "seed": 0, "max_steps": MAX_STEPS}
    comparison = tdlab.compare("mountain-car", agents, alpha=ALPHAS, epsilon=0, pick_by=None, **budget)
    returns = comparison.scores("overall").reshape(len(agents), len(ALPHAS), runs)
    return np.where(np.isfinite(returns), returns, np.nan)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--runs", type=int, default=100, help="seeds for each setting (100)")
    parser.add_argument("--out", type=Path, default=Path(), help="the folder for the figure")
    options = parser.parse_args(arguments)

    figure, axes = plt.subplots(1, 2, figsize=(9.6, 3.8), layout="constrained")
    for ax, (title, agents, episodes, limits) in zip(axes, STUDIES, strict=True):
        print(f"\n{title}: mean return of the first {episodes} episodes")
        print(f"{'α':14}" + "".join(f"{alpha:8g}" for alpha in ALPHAS))
        ax.set_prop_cycle(color=PALETTE)
        for label, returns, marker in zip(
            agents, mean_returns(agents, episodes, options.runs), "os^Dv", strict=False
        ):
            means, errors = returns.mean(axis=1), returns.std(axis=1) / np.sqrt(options.runs)
            print(f"{label:14}" + "".join("diverges" if np.isnan(m) else f"{m:8.0f}" for m in means))
            ax.errorbar(ALPHAS, means, errors, marker=marker, markersize=4, label=label)
        ax.set(title=title, ylabel=f"mean return, first {episodes} episodes", ylim=limits)
        ax.set_xlabel("α, shared among the 8 tilings")
        ax.spines[["top", "right"]].set_visible(False)
        ax.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    options.out.mkdir(parents=True, exist_ok=True)
    figure.savefig(path := options.out / "mountain-car.png", dpi=100)
    plt.close(figure)
    print(f"Wrote {path}")


if __name__ == "__main__":
    main()
