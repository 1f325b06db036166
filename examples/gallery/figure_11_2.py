"""Figure 11.2: Baird's counterexample. Off-policy TD diverges, and so does its expected update."""

import matplotlib.pyplot as plt
import numpy as np

import tdlab

features = np.c_[2 * np.eye(7), np.ones(7)]
features[6, 6:] = 1, 2
behaviour, target = np.tile([6 / 7, 1 / 7], (7, 1)), np.tile([0, 1], (7, 1))
start = np.c_[np.zeros(8), [1, 1, 1, 1, 1, 1, 10, 1]]

# V is Q(·, solid), which learns on one step in seven. So α is the book's 0.01 times its ratio ρ = 7.
agent = tdlab.ExpectedSarsa(alpha=0.07, features=features, target_policy=target, initial_q=start)
results = [tdlab.train("baird", agent, policy=behaviour, steps=10, seed=0)]
for steps in range(20, 1001, 10):
    results.append(tdlab.resume(results[-1], steps=steps))
exact = tdlab.fixed_point("baird", features, behaviour, target).expected_weights(start, 0.07, 1000)

_, (sampled, expected) = plt.subplots(1, 2, figsize=(10, 3.8), sharey=True, layout="constrained")
sampled.plot(range(10, 1001, 10), [result.weights[0, :, 1] for result in results])
sampled.set(title="Semi-gradient off-policy TD", xlabel="Steps", ylabel="Weights")
expected.plot(exact[:, :, 1], label=[f"w{index}" for index in range(1, 9)])
expected.set(title="Its expected update, exactly", xlabel="Sweeps")
expected.legend(ncols=2)
plt.savefig("figure-11-2.png")
