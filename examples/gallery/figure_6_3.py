"""Figure 6.3: three methods on the cliff against α, early and in the long run."""

import matplotlib.pyplot as plt

import tdlab

cliff = tdlab.load("cliff-walking")
agents = [tdlab.Sarsa(), tdlab.ExpectedSarsa(), tdlab.QLearning()]
shared = {"alpha": [tenths / 10 for tenths in range(1, 11)], "epsilon": 0.1, "max_steps": 10**9, "seed": 0}

_, axes = plt.subplots(1, 2, figsize=(10, 3.8), sharey=True, layout="constrained")
for ax, episodes, runs in zip(axes, (100, 100_000), (50_000, 10), strict=True):
    found = tdlab.compare(cliff, agents, episodes=episodes, runs=runs, pick_by=None, **shared)
    found.plot_sensitivity("alpha", "overall", ax=ax)
    ax.set(title=f"{runs:,} runs of {episodes:,} episodes", ylim=(-160, 0))
axes[0].get_legend().remove()
plt.savefig("figure-6-3.png")
