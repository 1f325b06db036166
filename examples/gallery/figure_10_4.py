"""Figure 10.4: n-step SARSA on mountain car against α. An n in the middle is best."""

import matplotlib.pyplot as plt
import numpy as np

import tdlab

agents = {f"n = {n}": tdlab.Sarsa(n_step=n) for n in (1, 2, 4, 8, 16)}
alphas = [0.1, 0.2, 0.3, 0.4, 0.6, 0.8, 1.0, 1.2, 1.4, 1.6]
budget = {"episodes": 50, "runs": 100, "seed": 0, "max_steps": 5000}
found = tdlab.compare("mountain-car", agents, alpha=alphas, epsilon=0, pick_by=None, **budget)
steps = -found.scores("overall").reshape(len(agents), len(alphas), -1)

_, ax = plt.subplots(figsize=(6.4, 3.8), layout="constrained")
for label, runs in zip(agents, np.where(np.isfinite(steps), steps, np.nan), strict=True):
    ax.errorbar(alphas, runs.mean(axis=1), runs.std(axis=1) / np.sqrt(runs.shape[1]), label=label)
ax.set(xlabel="α × the 8 tilings", ylabel="Steps per episode, first 50 episodes", ylim=(200, 320))
ax.legend(loc="upper left", bbox_to_anchor=(1, 1))
plt.savefig("figure-10-4.png")
