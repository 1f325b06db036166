"""B in δ = R + γ·B − Q(S, A): the one place where the methods differ (Sutton and Barto, chapter 6)."""

from tdlab.jit import simd
from tdlab.jit.compiler import inline
from tdlab.kernels.exploration import (
    best_value,
    mean_value,
    mean_where,
    softmax_exponents,
    weigh_softmax,
    weighted_mean,
)
from tdlab.kernels.state import (
    ACTING,
    CHOOSING,
    EPSILON_GREEDY,
    JUDGING,
    Q_LEARNING,
    SARSA,
    SECOND_VALUE,
    SOFTMAX,
    VALUE,
    WEIGHTS,
    KernelSpec,
    Run,
    Store,
)
from tdlab.kernels.table import read_action_values, working_row


@inline
def bootstrap(variant: KernelSpec, run: Run, store: Store, next_value: float) -> float:
    """The estimate of what follows S′, just after A′ was chosen there.

    SARSA           Q(S′, A′)
    Q-learning      maxₐ Q(S′, a)
    Expected SARSA  Σₐ π(a|S′) Q(S′, a)
    """
    values = working_row(variant, store, ACTING)
    best: float = simd.first(best_value(variant, values))
    if variant.rule == SARSA:
        return next_value
    if variant.rule == Q_LEARNING:
        return best
    if variant.exploration == EPSILON_GREEDY:
        epsilon: float = run.exploration.now
        return (1 - epsilon) * best + epsilon * mean_value(variant, values)
    return weighted_mean(variant, working_row(variant, store, WEIGHTS), values)


@inline
def double_bootstrap(variant: KernelSpec, run: Run, store: Store, next_state: int, next_action: int) -> float:
    """The same, but the table being updated says which actions are best and the other what they are worth."""
    choosing = working_row(variant, store, CHOOSING)
    judging = working_row(variant, store, JUDGING)
    read_action_values(variant, run, store, next_state, run.updated_table, choosing)
    read_action_values(variant, run, store, next_state, VALUE + SECOND_VALUE - run.updated_table, judging)
    if variant.rule == SARSA:
        return float(judging[next_action])
    best = mean_where(variant, judging, choosing, best_value(variant, choosing))
    if variant.rule == Q_LEARNING:
        return best
    if variant.exploration == EPSILON_GREEDY:
        epsilon: float = run.exploration.now
        return (1 - epsilon) * best + epsilon * mean_value(variant, judging)
    weights = working_row(variant, store, WEIGHTS)
    if variant.exploration == SOFTMAX:
        softmax_exponents(variant, choosing, run.exploration.now, weights)
        weigh_softmax(variant, weights, weights)
    return weighted_mean(variant, weights, judging)


@inline
def was_greedy(variant: KernelSpec, store: Store, next_action: int) -> bool:
    """Whether A′ was among the best when it was chosen."""
    values = working_row(variant, store, ACTING)
    return bool(values[next_action] >= simd.first(best_value(variant, values)))
