"""Figure 12.11: four kinds of trace in SARSA(0.9) on mountain car. True online is best."""

import matplotlib.pyplot as plt
import numpy as np

import tdlab

traces = "true-online", "replacing", "clearing", "accumulating"
agents = {trace: tdlab.Sarsa(lam=0.9, trace=trace) for trace in traces}
alphas = [0.2, 0.3, 0.4, 0.5, 0.6, 0.8, 1.0, 1.2, 1.4, 1.6, 1.8]
budget = {"episodes": 20, "runs": 100, "seed": 0, "max_steps": 5000}
found = tdlab.compare("mountain-car", agents, alpha=alphas, epsilon=0, pick_by=None, **budget)
returns = found.scores("overall").reshape(len(agents), len(alphas), -1)

_, ax = plt.subplots(figsize=(6.4, 3.8), layout="constrained")
for label, runs in zip(agents, np.where(np.isfinite(returns), returns, np.nan), strict=True):
    ax.errorbar(alphas, runs.mean(axis=1), runs.std(axis=1) / np.sqrt(runs.shape[1]), label=label)
ax.set(xlabel="α × the 8 tilings", ylabel="Return per episode, first 20 episodes", ylim=(-550, -150))
ax.legend()
plt.savefig("figure-12-11.png")
