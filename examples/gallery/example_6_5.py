"""Example 6.5: SARSA on the windy gridworld. The slope is the episodes ended per step."""

import matplotlib.pyplot as plt

import tdlab

windy = tdlab.load("windy-gridworld")
result = tdlab.train(windy, tdlab.Sarsa(alpha=0.5, epsilon=0.1), episodes=170, runs=1000, seed=0)
steps, episodes = result.lengths.cumsum(axis=1).mean(axis=0), result.budget.bin_ends
best = -tdlab.solve(windy, epsilon=0.1).value

_, (curve, route) = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
curve.plot(steps, episodes, label="SARSA, mean of 1,000 runs")
curve.axline(
    (steps[-1], episodes[-1]),
    slope=1 / best,
    c="k",
    ls="--",
    label=f"slope of the best at ε = 0.1: 1/{best:.2f}",
)
curve.set(xlabel="Steps", ylabel="Episodes", xlim=0, ylim=0)
curve.legend()
tdlab.plot.routes(tdlab.solve(windy), ax=route).set_title("The optimal route")
plt.savefig("example-6-5.png")
