"""SARSA beside Expected SARSA on `tiny` with noisy rewards, over 20 seeds, and the variance of their targets.

Both targets carry the noise of the reward. SARSA's also carries that of drawing the next action, which
Expected SARSA averages out.
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import tdlab

EPSILON, NOISE = 0.3, 0.1


def target_variance(result: tdlab.Result, run: int) -> float:
    """Given the pair, with the run's last table; averaged over the pairs as often as the run visited them."""
    model, q = result.problem, result.q[run]
    outcomes, policy = model.outcomes, result.policy(run, epsilon=EPSILON).probabilities
    variance = outcomes.noise**2
    if isinstance(result.agent, tdlab.Sarsa):
        of_next_q = (policy * q**2).sum(axis=1) - (policy * q).sum(axis=1) ** 2
        variance = variance + model.gamma**2 * of_next_q[outcomes.next_state] * ~outcomes.terminated
    return np.average(variance, weights=result.visits[run].ravel()[outcomes.pair] * outcomes.probability)


def main(folder: Path = Path(), episodes: int = 2000) -> dict[str, list[float]]:
    comparison = tdlab.compare(
        tdlab.load("tiny", noise=NOISE),
        ["sarsa", "expected-sarsa"],
        alpha=0.15,
        epsilon=EPSILON,
        episodes=episodes,
        runs=20,
        seed=0,
        measure="discounted_return",
        checkpoints=40,
    )
    print(comparison)
    results = {label: comparison.result(label) for label in comparison.labels}
    variances = {name: [target_variance(each, run) for run in range(20)] for name, each in results.items()}

    figure, (errors, spread) = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
    comparison.plot_errors(ax=errors).set(ylim=(0.02, 1.2), yscale="log")
    for (name, values), line in zip(variances.items(), errors.lines, strict=False):
        spread.plot(values, "o", color=line.get_color(), label=name)
    spread.axhline(NOISE**2, color="0.3", linestyle=":", linewidth=1, label="the reward's own variance")
    spread.set(xlabel="Run", ylabel="Variance of the target", ylim=(0, None), xticks=range(0, 20, 5))
    spread.legend(frameon=False)
    tdlab.plot.save_figure(figure, folder / "noisy-rewards.png", overwrite=True)
    plt.close(figure)
    return variances


if __name__ == "__main__":
    main()
