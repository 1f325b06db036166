"""Eligibility traces and a short memory on four partially observable problems, after Loch and Singh (1998).

    python examples/hidden_state.py --hallway2 hallway2.pomdp

SARSA(λ) learns on observations alone, with λ from 0 to 1 and memory from 1 to 3. Every greedy policy is then
scored exactly on the true model. Without a hallway2 file, the other three problems are run.
"""

import argparse
from dataclasses import dataclass
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import tdlab
from tdlab.views.style import PALETTE

LAMBDAS = (0.0, 0.2, 0.4, 0.6, 0.8, 0.9, 1.0)
MEMORIES = (1, 2, 3)
CURVE_LAMBDAS = (0.0, 0.9, 1.0)


@dataclass(frozen=True)
class Study:
    problem: tdlab.Model
    measure: str
    label: str
    horizon: int | None = None
    steps: int = 1_000_000
    exploring_steps: int = 800_000

    def train(self, lam: float, memory: int, runs: int, scale: float, checkpoints: int | None = None):
        epsilon = tdlab.Linear(0.2, 0.0, steps=round(scale * self.exploring_steps))
        agent = tdlab.Sarsa(alpha=0.01, lam=lam, memory=memory, epsilon=epsilon)
        steps = round(scale * self.steps)
        return tdlab.train(
            self.problem,
            agent,
            steps=steps,
            runs=runs,
            seed=0,
            max_steps=self.horizon,
            checkpoints=checkpoints,
        )

    def prepare(self, ax: plt.Axes) -> None:
        """Label the axes, and mark the score of the optimal agent that sees the state."""
        full = self.problem.fully_observed()
        score = getattr(tdlab.evaluate(full, tdlab.solve(full).policy, horizon=self.horizon), self.measure)
        ax.axhline(score, color="0.3", linestyle="--", linewidth=1, label="seeing the state")
        ax.set_title(self.problem.name, parse_math=False)
        ax.set_ylabel(self.label)
        ax.spines[["top", "right"]].set_visible(False)
        if self.measure == "expected_steps":
            ax.set_yscale("log")
            ax.invert_yaxis()  # so that higher is better in every panel


def studies(hallway2: Path | None) -> list[Study]:
    found = [
        Study(
            tdlab.load("sutton-maze"),
            "expected_steps",
            "steps to the goal (cut at 1,000)",
            1000,
            2_200_000,
            2_000_000,
        ),
        Study(tdlab.load("four-by-three"), "reward_per_step", "reward per step"),
        Study(tdlab.load("shuttle"), "reward_per_step", "reward per step"),
    ]
    if hallway2:
        problem = tdlab.load(hallway2, terminal=[68, 69, 70, 71], first_observation=True)
        found.append(Study(problem, "ending_chance", "chance of the goal in 251 steps", 251))
    return found


def draw_runs(ax: plt.Axes, x, scores: np.ndarray, **style) -> None:
    """The median of (runs, x) scores, with a band from the lower to the upper quartile."""
    lower, median, upper = np.percentile(scores, [25, 50, 75], axis=0)
    (line,) = ax.plot(x, median, **style)
    ax.fill_between(x, lower, upper, color=line.get_color(), alpha=0.15, linewidth=0)


def final_scores(ax: plt.Axes, study: Study, runs: int, scale: float) -> None:
    print(f"\n{study.problem.name}: median {study.label}")
    print("λ       " + "".join(f"{lam:9g}" for lam in LAMBDAS))
    for memory, marker in zip(MEMORIES, "os^", strict=True):
        results = (study.train(lam, memory, runs, scale) for lam in LAMBDAS)
        scores = np.transpose([result.scores(study.measure, horizon=study.horizon) for result in results])
        print(f"memory {memory}" + "".join(f"{median:9.3f}" for median in np.median(scores, axis=0)))
        draw_runs(ax, LAMBDAS, scores, marker=marker, markersize=4, label=f"memory {memory}")
    ax.set_xlabel("λ")


def learning_curves(ax: plt.Axes, study: Study, runs: int, scale: float) -> None:
    for lam, linestyle in zip(CURVE_LAMBDAS, ["-", "-.", ":"], strict=True):
        result = study.train(lam, 1, runs, scale, checkpoints=20)
        scores = result.checkpoint_scores(study.measure, study.horizon)
        draw_runs(
            ax, result.checkpoints.times / 1e6, scores, linestyle=linestyle, label=f"λ = {lam:g}, memory 1"
        )
    ax.set_xlabel("million steps")


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--hallway2", type=Path, help="the path of hallway2.pomdp")
    parser.add_argument("--runs", type=int, default=20, help="seeds for each setting (20)")
    parser.add_argument("--scale", type=float, default=1.0, help="the share of the full training to do (1)")
    parser.add_argument("--out", type=Path, default=Path(), help="the folder for the figures")
    options = parser.parse_args(arguments)
    try:
        chosen = studies(options.hallway2)
        options.out.mkdir(parents=True, exist_ok=True)
        for name, draw in [("hidden-state", final_scores), ("hidden-state-curves", learning_curves)]:
            figure, axes = plt.subplots(
                1, len(chosen), figsize=(3.1 * len(chosen), 3.4), layout="constrained"
            )
            for ax, study in zip(axes, chosen, strict=True):
                ax.set_prop_cycle(color=PALETTE)
                draw(ax, study, options.runs, options.scale)
                study.prepare(ax)
            figure.legend(
                *axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False
            )
            figure.savefig(options.out / f"{name}.png", dpi=100)
            plt.close(figure)
            print(f"Wrote {options.out / name}.png")
    except tdlab.InputError as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
