"""Figure 10.2: semi-gradient SARSA on mountain car, with 8 tilings that share α."""

import matplotlib.pyplot as plt

import tdlab

_, ax = plt.subplots(figsize=(6.4, 3.8), layout="constrained")
for alpha in (0.1, 0.2, 0.5):
    agent = tdlab.Sarsa(alpha=alpha, epsilon=0)  # values start at 0, which is optimistic enough to explore
    result = tdlab.train("mountain-car", agent, episodes=500, runs=100, seed=0, max_steps=10_000)
    ax.semilogy(result.budget.bin_ends, result.lengths.mean(axis=0), label=f"α = {alpha}/8")
ax.set(xlabel="Episodes", ylabel="Steps per episode", ylim=(100, 1000))
ax.set_yticks([100, 200, 400, 1000], ["100", "200", "400", "1000"])
ax.set_yticks([], minor=True)
ax.legend()
plt.savefig("figure-10-2.png")
