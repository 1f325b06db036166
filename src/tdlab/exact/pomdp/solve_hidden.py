"""What `solve` does where state is hidden."""

from tdlab.exact.pomdp.belief.optimum import BeliefOptimum, belief_optimum, try_belief_optimum
from tdlab.exact.pomdp.policy_search import BestPolicy, best_deterministic
from tdlab.exact.pomdp.stochastic_search import best_stochastic
from tdlab.exact.solving import solve
from tdlab.jit.clock import Clock
from tdlab.problems.model import Model


def solve_hidden(
    model: Model,
    memory: int | str,
    remember_actions: bool,
    stochastic: bool,
    seconds: float,
    tolerance: float,
) -> BestPolicy | BeliefOptimum:
    if isinstance(memory, str):
        return belief_optimum(model, seconds, tolerance)
    if not stochastic:
        return best_deterministic(model, memory, remember_actions, seconds)
    clock, full_state = Clock(seconds), solve(model.fully_observed())
    first = best_deterministic(model, memory, remember_actions, clock.left / 5, full_state=full_state)
    ceiling = try_belief_optimum(model, clock.left / 10, full_state) or full_state
    return best_stochastic(model, first, ceiling, clock.left)
