"""Figure 8.2: Dyna-Q in a maze. With 50 planning steps, three episodes are enough."""

import matplotlib.pyplot as plt

import tdlab

maze = tdlab.load("dyna-maze")
_, ax = plt.subplots(figsize=(6.4, 3.8), layout="constrained")
for planning in (0, 5, 50):
    agent = tdlab.DynaQ(planning=planning, alpha=0.1, epsilon=0.1)
    lengths = tdlab.train(maze, agent, episodes=50, runs=300, seed=0).lengths.mean(axis=0)
    ax.plot(range(2, len(lengths) + 1), lengths[1:], label=f"{planning} planning steps")

best = tdlab.evaluate(maze, tdlab.solve(maze, epsilon=0.1).policy).expected_steps
ax.axhline(best, color="k", linestyle="--", linewidth=1, label=f"the best at ε = 0.1: {best:.1f}")
ax.set(xlabel="Episodes", ylabel="Steps per episode", ylim=0)
ax.legend()
plt.savefig("figure-8-2.png")
