"""Figures 8.4 and 8.5: the maze changes, and Dyna-Q+'s bonus for untried actions finds the new way."""

import matplotlib.pyplot as plt

import tdlab

_, axes = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
for ax, layout, change, end in zip(axes, ("blocking", "shortcut"), (1000, 3000), (3000, 6000), strict=True):
    before, after = (tdlab.load("dyna-maze", layout=layout, changed=changed) for changed in (False, True))
    for bonus in (0, 1e-3):
        agent = tdlab.DynaQ(planning=50, bonus=bonus, forgetting=1, alpha=1, epsilon=0.1)
        result = tdlab.train(before, agent, steps=change, runs=100, seed=0)
        result = tdlab.resume(result, problem=after, allow_changes=True, steps=end)
        earned = result.reward_per_step.mean(axis=0).cumsum() * end / result.budget.bins
        ax.plot(result.budget.bin_ends, earned, label="Dyna-Q+" if bonus else "Dyna-Q")
    best = tdlab.evaluate(after, tdlab.solve(after, epsilon=0.1).policy).expected_steps
    start = earned[result.budget.bin_ends <= change][-1]
    ax.plot([change, end], [start, start + (end - change) / best], "k--", lw=1, label="best slope at ε = 0.1")
    ax.axvline(change, color="0.7", linewidth=1)
    ax.set(title=f"The {layout} maze", xlabel="Steps", ylabel="Cumulative reward")
    ax.legend()
plt.savefig("figure-8-4.png")
