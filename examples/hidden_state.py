"""How near SARSA(λ) with a short memory comes to the belief optimum, the most that any agent can earn.

    python examples/hidden_state.py tiger.pomdp cheese.pomdp

Each problem is learned with `memory="auto"` and nothing else, and every greedy policy is scored exactly.
A problem is a .pomdp file or a built-in name. With none, the built-in problems are run.
"""

import argparse
import time
from pathlib import Path
from typing import NamedTuple

import matplotlib.pyplot as plt
import numpy as np

import tdlab
from tdlab.learning.scoring.attainable import attainable
from tdlab.views.style import PALETTE

BUILT_IN = ("tiger", "shuttle", "four-by-three", "t-maze")


class Finding(NamedTuple):
    name: str
    memory: str
    learned: np.ndarray
    memoryless: float
    optimum: float
    blind: float

    def share(self, value):
        return 100 * np.clip((value - self.blind) / (self.optimum - self.blind), 0, None)


def study(source: str, runs: int, steps: int | None) -> Finding:
    problem, began = tdlab.load(source), time.process_time()
    result = tdlab.train(problem, tdlab.Sarsa(memory="auto"), runs=runs, steps=steps, seed=0)
    seconds, agent, bounds = time.process_time() - began, result.agent, attainable(problem)
    if bounds is None or bounds.high <= bounds.blind:
        raise tdlab.InputError(f"{source} has no belief optimum above blind play; leave it out.")
    memory = (
        "1 bit" if agent.memory_bits else f"memory {agent.memory}" + " with actions" * agent.remember_actions
    )
    name = Path(source).name.split(".")[0]
    found = Finding(
        name, memory, result.scores(), tdlab.solve(problem, seconds=1).value, bounds.high, bounds.blind
    )
    print(
        f"{name:14}best run {found.learned.max():<9.5g}median {np.median(found.learned):<9.5g}"
        f"optimum {bounds.low:.5g} to {bounds.high:<9.5g}{memory}, λ = {agent.lam:g}; {seconds:.0f} s of CPU",
        flush=True,
    )
    return found


def draw(findings: list[Finding]) -> plt.Figure:
    findings = sorted(findings, key=lambda found: found.share(found.learned.max()))
    figure, ax = plt.subplots(figsize=(9, 1.3 + 0.33 * len(findings)), layout="constrained")
    rows = np.arange(len(findings))
    without = [found.share(found.memoryless) for found in findings]
    best = [found.share(found.learned.max()) for found in findings]
    ax.axvline(100, color="0.3", linestyle="--", linewidth=1)
    ax.hlines(rows, without, best, color="0.85", zorder=0)
    ax.plot(without, rows, "s", color="0.5", fillstyle="none", label="best deterministic, no memory")
    each = np.array([found.share(found.learned) for found in findings])
    ax.plot(each.ravel(), rows.repeat(each.shape[1]), "|", color=PALETTE[0], label="each run")
    ax.plot(best, rows, "o", color=PALETTE[0], label="best run")
    ax.set_yticks(rows, [found.name for found in findings], parse_math=False)
    ax.set_xlabel("value, from blind play (0%) to the belief optimum (100%)")
    ax.set_xlim(-3, 103)
    words = [f"{found.learned.max():.4g} of {found.optimum:.4g}, {found.memory}" for found in findings]
    ax.secondary_yaxis("right").set_yticks(rows, words)
    ax.spines["top"].set_visible(False)
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    return figure


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("problems", nargs="*", default=BUILT_IN, help=".pomdp files or built-in names")
    parser.add_argument("--runs", type=int, default=8, help="for each problem (8)")
    parser.add_argument("--steps", type=int, help="for each run, in place of the default")
    parser.add_argument("--out", type=Path, default=Path(), help="the folder for the figure")
    options = parser.parse_args(arguments)
    try:
        figure = draw([study(source, options.runs, options.steps) for source in options.problems])
    except tdlab.InputError as error:
        parser.error(str(error))
    options.out.mkdir(parents=True, exist_ok=True)
    figure.savefig(options.out / "hidden-state.png", dpi=100)
    plt.close(figure)
    print(f"Wrote {options.out / 'hidden-state.png'}")


if __name__ == "__main__":
    main()
