"""Figures 13.1 and 13.2: REINFORCE on the short corridor, without a baseline and with one."""

import matplotlib.pyplot as plt
import numpy as np

import tdlab

corridor = tdlab.load("short-corridor")
start = np.log([[0.95, 0.05]])  # the preferences of a policy that mostly goes left
agents = {f"α = 2^{power}": tdlab.Reinforce(alpha=2**power, critic_alpha=0) for power in (-12, -13, -14)}
agents["α = 2^-9, with a baseline"] = tdlab.Reinforce(alpha=2**-9, critic_alpha=2**-6)
found = tdlab.compare(corridor, agents, initial_q=start, episodes=1000, runs=300, seed=0, max_steps=1000)

_, ax = plt.subplots(figsize=(6.4, 3.8), layout="constrained")
found.plot_curves(exact=False, ax=ax)
best = tdlab.solve(corridor, stochastic=True).value
ax.axhline(best, color="k", linestyle="--", linewidth=1, label=f"the best stochastic policy: {best:.2f}")
ax.set(ylim=(-90, -5), ylabel="Return per episode")
ax.legend(loc="lower right")
plt.savefig("figure-13-1.png")
