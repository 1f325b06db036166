"""Example 6.6: on the cliff, Q-learning finds the shortest route, and SARSA earns more while exploring."""

import matplotlib.pyplot as plt

import tdlab

agents = [tdlab.Sarsa(), tdlab.QLearning(choose_after_update=True)]
found = tdlab.compare("cliff-walking", agents, alpha=0.5, epsilon=0.1, episodes=500, runs=1000, seed=0)

_, axes = plt.subplot_mosaic("ca;cb", figsize=(10, 3.8), layout="constrained")
found.plot_curves(ax=axes["c"])
for name, ax in zip(found.labels, (axes["a"], axes["b"]), strict=True):
    tdlab.plot.routes(found.result(name, "median"), ax=ax).set_title(f"{name}, the median run")
plt.savefig("example-6-6.png")
