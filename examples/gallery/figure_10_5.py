"""Figure 10.5: differential SARSA on the access-control queue, beside the best ε-greedy policy."""

import matplotlib.pyplot as plt
import numpy as np

import tdlab

queue = tdlab.load("access-control")
agent = tdlab.Sarsa(average_reward=True, alpha=0.01, gain_rate=1, epsilon=0.1)
result, best = tdlab.train(queue, agent, steps=2_000_000, runs=20, seed=0), tdlab.solve(queue, epsilon=0.1)
learned, exact = result.q.mean(axis=0).reshape(11, 4, 2), best.q.reshape(11, 4, 2)

_, (policy, values) = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
accepting = (np.diff(result.q) > 0).mean(axis=0).reshape(11, 4).T
plt.colorbar(policy.imshow(accepting, cmap="Blues", aspect="auto"), label="Share of runs that accept")
policy.scatter(*np.nonzero(exact[..., 1] > exact[..., 0]), color="orange")
policy.set(xlabel="Free servers", ylabel="Priority", title="Dots: the exact policy accepts")
policy.set_yticks(range(4), ["1", "2", "4", "8"])

learned, exact = np.nanmax(learned, axis=2), np.nanmax(exact, axis=2)
values.plot(learned, label=[f"priority {priority}" for priority in (1, 2, 4, 8)])
values.plot(exact + (learned - exact)[:6].mean(), "k--", linewidth=1)  # they are defined up to a constant
gains = f"R̄ = {result.method_state['gain'].mean():.2f}; exact (dashed), {best.reward_per_step:.2f}"
values.set(xlabel="Free servers", ylabel="Differential value of the best action", title=gains)
values.legend()
plt.savefig("figure-10-5.png")
