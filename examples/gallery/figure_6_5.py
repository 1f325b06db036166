"""Figure 6.5: maximisation bias, and how double learning removes most of it."""

import matplotlib.pyplot as plt

import tdlab

_, ax = plt.subplots(figsize=(6.4, 3.8), layout="constrained")
for double in (False, True):
    agent = tdlab.QLearning(alpha=0.1, epsilon=0.1, double=double)
    result = tdlab.train("maximisation-bias", agent, episodes=300, runs=10_000, seed=0)
    went_left = result.lengths == 2
    ax.plot(result.budget.bin_ends, 100 * went_left.mean(axis=0), label=agent.name)

best = tdlab.evaluate("maximisation-bias", tdlab.solve("maximisation-bias", epsilon=0.1).policy)
ax.axhline(100 * (best.expected_steps - 1), color="k", linestyle="--", label="the best at ε = 0.1")
ax.set(xlabel="Episodes", ylabel="% of runs that go left", ylim=(0, 100))
ax.legend()
plt.savefig("figure-6-5.png")
