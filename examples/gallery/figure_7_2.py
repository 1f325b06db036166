"""Figure 7.2: n-step TD on a random walk of 19 states. An n in the middle is best."""

import matplotlib.pyplot as plt
import numpy as np

import tdlab

agents = {f"n = {2**power}": tdlab.Sarsa(n_step=2**power) for power in range(10)}
alphas = np.r_[0:0.1:0.02, 0.1:1.01:0.05].round(2)
budget = {"episodes": 10, "checkpoints": 10, "runs": 200, "seed": 0}
found = tdlab.compare("random-walk", agents, alpha=alphas, epsilon=0, pick_by=None, **budget)

_, ax = plt.subplots(figsize=(7.4, 4.2), layout="constrained")
ax.set_prop_cycle(color=plt.cm.viridis(np.linspace(0, 0.9, 10)))
ax.plot(alphas, found.statistics("error").mean.reshape(10, -1).T, label=list(agents))
ax.set(xlabel="α", ylabel="RMS error from the exact values,\nover the first 10 episodes", ylim=(0.25, 0.55))
ax.legend(loc="upper left", bbox_to_anchor=(1, 1))
plt.savefig("figure-7-2.png")
