"""n-step returns (Sutton and Barto, section 7.2): a step waits for n rewards before it is updated."""

from tdlab.jit.compiler import inline
from tdlab.kernels.state import KernelSpec, Run, Store
from tdlab.kernels.table import action_value, add_to_weights


@inline
def waiting_step(run: Run, store: Store, age: int) -> Run:
    """The waiting steps lie in a ring; age 0 is the oldest."""
    place = run.oldest + age
    return store.recent[run.number * store.longest_n + (place if place < run.n else place - run.n)]


@inline
def wait(run: Run, store: Store, reward: float, alpha: float) -> None:
    step = waiting_step(run, store, run.waiting)
    step.state = run.state
    step.action = run.action
    step.reward = reward
    step.alpha = alpha
    run.waiting += 1


@inline
def update_oldest(variant: KernelSpec, run: Run, store: Store) -> tuple[float, float]:
    """G = R₁ + γ·R₂ + ... + γᵏ⁻¹·Rₖ + γᵏ·B over the k waiting steps. Returns G and δ."""
    target = run.bootstrap
    for age in range(run.waiting - 1, -1, -1):
        target = waiting_step(run, store, age).reward + run.gamma * target
    step = waiting_step(run, store, 0)
    delta = target - action_value(variant, run, store, step.state, step.action, run.updated_table)
    add_to_weights(variant, run, store, step.state, step.action, run.updated_table, step.alpha * delta)
    run.oldest = run.oldest + 1 if run.oldest + 1 < run.n else 0
    run.waiting -= 1
    return target, delta
