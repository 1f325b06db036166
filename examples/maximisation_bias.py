"""Maximisation bias, and how double learning removes most of it (Sutton and Barto, example 6.7).

    python examples/maximisation_bias.py

From A, `right` ends the episode with nothing. `left` leads to B, where each of ten actions ends it with a
reward of mean −0.1 and standard deviation 1. So `left` is a mistake, but the largest of ten noisy estimates
makes it look good.
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import tdlab
from tdlab.views.style import METHOD_COLOURS

EPSILON = ALPHA = 0.1
EPISODES = 300
AGENTS = [
    method(alpha=ALPHA, epsilon=EPSILON, double=double)
    for double in (False, True)
    for method in (tdlab.QLearning, tdlab.ExpectedSarsa)
]


def casino() -> tdlab.Model:
    rows = [("A", "left", "B", 0, 0, False), ("A", "right", "A", 0, 0, True)]
    rows += [("B", f"bet {number}", "A", -0.1, 1, True) for number in range(10)]
    table = pd.DataFrame(rows, columns=["state", "action", "next_state", "reward", "noise", "terminated"])
    return tdlab.load(table.assign(probability=1), gamma=1, start="A")


def went_left(agent: tdlab.Agent, runs: int) -> np.ndarray:
    """(runs, episodes): an episode that goes left takes two steps."""
    return tdlab.train(casino(), agent, episodes=EPISODES, runs=runs, seed=0).lengths == 2


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--runs", type=int, default=10_000, help="seeds for each method (10,000)")
    parser.add_argument("--out", type=Path, default=Path(), help="the folder for the figure")
    options = parser.parse_args(arguments)

    figure, ax = plt.subplots(figsize=(6.4, 3.8), layout="constrained")
    print(f"{'share going left':24}{'peak':>7}{'mean':>7}{'last':>7}")
    for agent in AGENTS:
        left = went_left(agent, options.runs).mean(axis=0)
        print(f"{agent.name:24}{left.max():7.1%}{left.mean():7.1%}{left[-1]:7.1%}")
        dashes, colour = "--" if agent.double else "-", METHOD_COLOURS[agent.method]
        ax.plot(range(1, EPISODES + 1), 100 * left, dashes, color=colour, label=agent.name)
    ax.axhline(100 * EPSILON / 2, color="0.3", linestyle=":", label=f"the best at ε = {EPSILON}")
    ax.set(xlabel="episode", ylabel="% of runs that go left", xlim=(1, EPISODES), ylim=(0, 100))
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(frameon=False)
    options.out.mkdir(parents=True, exist_ok=True)
    figure.savefig(path := options.out / "maximisation-bias.png", dpi=100)
    plt.close(figure)
    print(f"Wrote {path}")


if __name__ == "__main__":
    main()
