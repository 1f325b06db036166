"""Example 6.2: TD(0) against constant-α Monte Carlo, predicting a random walk of five states."""

import matplotlib.pyplot as plt

import tdlab

walk = tdlab.load("random-walk", states=5, left=0)
_, (values, errors) = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")

td = tdlab.Sarsa(alpha=0.1, initial_q=0.5)
one = tdlab.train(walk, td, episodes=100, seed=0, checkpoints=[0, 1, 10, 100])
for episodes, q in zip(one.checkpoints.times, one.checkpoints.values[0], strict=True):
    values.plot(list("ABCDE"), q[1:-1, 0], "o-", label=f"after episode {episodes}")
values.plot(list("ABCDE"), tdlab.solve(walk).v[1:-1], "k--", label="exact")
values.set(xlabel="State", ylabel="Estimated value, in one run of TD")
values.legend()

agents = [tdlab.Sarsa(alpha=alpha) for alpha in (0.05, 0.1, 0.15)]
agents += [tdlab.MonteCarlo(alpha=alpha, n_step=1000) for alpha in (0.01, 0.02, 0.03, 0.04)]
found = tdlab.compare(walk, agents, epsilon=0, initial_q=0.5, episodes=100, runs=500, seed=0, checkpoints=100)
found.plot_errors(ax=errors).set_yscale("linear")
plt.savefig("example-6-2.png")
