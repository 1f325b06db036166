"""SARSA on the cliff with ε = 1/(1 + t/100), t in episodes, against constant ε.

A falling ε pays dearly at first. It then passes each constant one, which goes on paying for its random steps.
"""

from pathlib import Path

import matplotlib.pyplot as plt

import tdlab


def main(folder: Path = Path(), episodes: int = 10_000, runs: int = 200) -> tdlab.Comparison:
    agents = {
        "ε = 0.3": tdlab.Sarsa(epsilon=0.3),
        "ε = 0.1": tdlab.Sarsa(epsilon=0.1),
        "ε = 1/(1 + t/100)": tdlab.Sarsa(epsilon=tdlab.Inverse(1, episodes=100)),
    }
    comparison = tdlab.compare("cliff-walking", agents, alpha=0.1, episodes=episodes, runs=runs, seed=0)
    print(comparison)
    ax = comparison.plot_curves(ax=plt.figure(figsize=(8, 4.6), layout="constrained").subplots())
    tdlab.plot.save_figure(ax, folder / "falling-exploration.png", overwrite=True)
    plt.close(ax.figure)
    return comparison


if __name__ == "__main__":
    main()
