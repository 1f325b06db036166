"""What `solve` does where state is hidden."""

from dataclasses import replace

from tdlab.exact.pomdp.belief.optimum import BeliefOptimum, belief_optimum, try_belief_optimum
from tdlab.exact.pomdp.policy_search import BestPolicy, best_deterministic
from tdlab.exact.pomdp.stochastic_search import best_stochastic
from tdlab.exact.solving import solve
from tdlab.jit.clock import Clock
from tdlab.problems.memory_bits import with_memory_bits
from tdlab.problems.model import Model


def solve_hidden(
    model: Model,
    memory: int | str,
    remember_actions: bool,
    memory_bits: int,
    stochastic: bool,
    seconds: float,
    tolerance: float,
) -> BestPolicy | BeliefOptimum:
    if isinstance(memory, str):
        return belief_optimum(model, seconds, tolerance)
    clock = Clock(seconds)
    played = with_memory_bits(model, memory_bits)
    full_state = solve(model.fully_observed())
    share = clock.left / 5 if stochastic else clock.left
    best = best_deterministic(played, memory, remember_actions, share, full_state=full_state)
    if stochastic:
        ceiling = try_belief_optimum(model, clock.left / 10, full_state) or full_state
        best = best_stochastic(played, best, ceiling, clock.left)
    return replace(best, model=model)
