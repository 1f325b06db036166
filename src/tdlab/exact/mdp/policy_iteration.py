"""Policy iteration, with sweeps between the evaluations.

At γ = 1 it improves the gain first, then the bias among actions of equal gain, then breaks the ties that
hide a better loop (Veinott's method). Together these maximise the limit of the value as γ rises to 1.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from tdlab.agents.exploration import greedy_actions
from tdlab.exact.evaluation.markov_reward_process import Chain, Values
from tdlab.exact.evaluation.product_mdp import ProductMDP
from tdlab.exact.linalg.rounding import CANCELLED, ROUNDING, largest
from tdlab.exact.mdp.end_components import heading_for, lasting
from tdlab.exact.mdp.relative_iteration import relative_optimum
from tdlab.exact.mdp.value_iteration import Backup
from tdlab.support.arrays import Bools, Floats, Ints

FEW_STATES = 50
"""With so few, exact evaluations take no longer than sweeps."""
LARGEST_SWEPT_GAMMA = 0.999
"""Above it sweeps lose digits that elimination keeps, so only a large model is swept."""
GAIN_TOLERANCE = 1e-9
"""Gains within this of each other, relatively, count as equal."""
IDLE_ROUNDS = 3
"""After so many new policies with nothing to show, the changes are taken for rounding."""
SLOW_ROUNDS = 8
LOOSEST_TOLERANCE = 1e-6
LARGEST_BIAS = 1e290


@dataclass(frozen=True, eq=False)
class EvaluatedPolicy:
    actions: Ints
    chain: Chain
    values: Values


def discounted_optimum(
    product: Callable[[], ProductMDP], backup: Backup, actions: Ints, tolerance: float
) -> tuple[Values, Ints]:
    """For γ < 1: by sweeps if they converge soon, and otherwise by policy iteration from where they got."""
    mdp, largest_value = backup.mdp, largest(backup.mdp.rewards) / (1 - backup.gamma)
    enough = max(0.9 * tolerance * (1 - backup.gamma) - 2 * mdp.rounding * largest_value, 0)
    worth_sweeping = backup.large or (len(actions) > FEW_STATES and backup.gamma <= LARGEST_SWEPT_GAMMA)
    if worth_sweeping and not mdp.ends.any() and (found := relative_optimum(backup, actions, enough)):
        v, residual = found
    else:
        v, residual = backup.sweep_from_below(actions, enough)
        if residual > max(enough, 8 * ROUNDING * largest(v)):
            best = iterate_policies(product(), backup, actions)
            v, actions = best.values.bias, best.actions
            residual = backup.residual(v, actions.copy())
    # The backup contracts by γ, so v is within its residual / (1 − γ) of the fixed point.
    explored = backup.epsilon and backup.epsilon * largest(mdp.rewards)
    rounding = 2 * mdp.rounding * (largest(v) + explored)
    rounding += (mdp.rounding + 2 * CANCELLED) * mdp.cancelled.max()
    return Values.finite(v, lambda: np.full(len(v), (residual + rounding) / (1 - backup.gamma))), actions


def iterate_policies(product: ProductMDP, backup: Backup, actions: Ints) -> EvaluatedPolicy:
    """Improve `actions` until no action is better by more than rounding."""
    backup = replace(backup, tolerance=16 * ROUNDING if backup.gamma < 1 else 1e-13)
    current, idle, rounds = _evaluate(product, backup, actions), 0, 0
    seen = {hash(actions.tobytes())}
    while idle < IDLE_ROUNDS and backup.tolerance < LOOSEST_TOLERANCE:
        candidate, rounds = _raise_gain(product, backup, current), rounds + 1
        if candidate is None:
            improved = _raise_bias(backup, current)
            if improved is None:
                break
            candidate = _evaluate(product, backup, improved, current.values.bias)
        progress = _compare(candidate.values, current.values)
        # Rounding can make a tie look like a gain, so that a loop closes or the same policies come round.
        if progress < 0 or (key := hash(candidate.actions.tobytes())) in seen:
            backup = replace(backup, tolerance=16 * backup.tolerance)
            continue
        seen.add(key)
        current, idle = candidate, 0 if progress else idle + 1
        if rounds >= SLOW_ROUNDS and rounds.bit_count() == 1:
            # A long way that pays only as a whole is otherwise found a few states at a time.
            bold = heading_for(backup.mdp, backup.allowed, current.actions != actions, current.actions)
            current = blend(product, backup, current, bold)
    return current


def blend(product: ProductMDP, backup: Backup, current: EvaluatedPolicy, actions: Ints) -> EvaluatedPolicy:
    """Take `actions` in the states where following them does better, or else give `current` back."""
    new, old = _evaluate(product, backup, actions).values, current.values
    pays = np.where(_gains_differ(new.gain, old.gain), new.gain > old.gain, new.bias > old.bias)
    if not pays.any():
        return current
    mixed = _evaluate(product, backup, np.where(pays, actions, current.actions))
    return mixed if _compare(mixed.values, old) > 0 else current


def best_actions(backup: Backup, values: Values, tolerance: float) -> Bools:
    """(states, actions): those of the best gain whose value is within a relative `tolerance` of the best."""
    mdp = backup.mdp
    q = np.where(
        of_best_gain(backup, values.gain), mdp.rewards + backup.gamma * mdp.expect(values.bias), np.nan
    )
    size = np.abs(mdp.rewards) + mdp.expect(np.abs(values.bias))
    size_of_best = np.where(greedy_actions(q), size, 0).max(axis=1, keepdims=True)
    return greedy_actions(q, tolerance * size_of_best)


def _evaluate(
    product: ProductMDP, backup: Backup, actions: Ints, guess: Floats | None = None
) -> EvaluatedPolicy:
    choices = product.choices(product.mdp.exploring(actions, backup.epsilon)[None])
    chain = Chain(product.policy_transitions(choices), backup.gamma)
    rewards = product.expected(choices, product.mdp.rewards)
    return EvaluatedPolicy(
        actions, chain, chain.values(rewards, product.reward_errors(choices, rewards), guess)
    )


def _raise_gain(product: ProductMDP, backup: Backup, current: EvaluatedPolicy) -> EvaluatedPolicy | None:
    if not current.values.gain.any():
        return None
    on_gain = replace(backup, rewards=0 * backup.rewards, tolerance=max(backup.tolerance, GAIN_TOLERANCE))
    actions = _swept(on_gain, current.values.gain, current.actions)
    if actions is None:
        return None
    # Faint gains are known by little more than their sign, so what looks better may not be.
    candidate = _evaluate(product, backup, actions)
    return candidate if _compare_gains(candidate.values.gain, current.values.gain) > 0 else None


def _raise_bias(backup: Backup, current: EvaluatedPolicy) -> Ints | None:
    mdp, gain = backup.mdp, current.values.gain
    bias = np.clip(current.values.bias, -LARGEST_BIAS, LARGEST_BIAS)
    if gain.any():
        backup = replace(backup, rewards=backup.rewards - gain[:, None], allowed=of_best_gain(backup, gain))
    if (actions := _swept(backup, bias, current.actions)) is not None or backup.gamma < 1:
        return actions

    # A loop of tied actions earns their value less its own mean value, so a negative mean is a gain.
    # Loops that pay nothing at all were taken from the outset.
    tied = best_actions(backup, current.values, 100 * backup.tolerance)
    loops = lasting(mdp, tied & (gain == 0)[:, None])
    if not mdp.rewards[loops].any() or bias[loops.any(axis=1)].min() >= 0:
        return None
    on_loops = replace(
        backup, rewards=0 * backup.rewards - bias[:, None], allowed=loops, tolerance=100 * backup.tolerance
    )
    return _swept(on_loops, current.chain.values(-bias).bias, current.actions)


def _swept(backup: Backup, v: Floats, actions: Ints) -> Ints | None:
    """Better actions, if one backup finds any; further sweeps then carry the improvement along."""
    once = actions.copy()
    backup.apply(v, once)
    if np.array_equal(once, actions):
        return None
    swept = actions.copy()
    backup.sweep(v.copy(), swept, None)
    return once if np.array_equal(swept, actions) else swept


def of_best_gain(backup: Backup, gain: Floats) -> Bools:
    if not gain.any():
        return backup.allowed
    mdp = backup.mdp
    ahead = np.where(backup.allowed, mdp.expect(gain), np.nan)
    size = np.where(greedy_actions(ahead), mdp.expect(np.abs(gain)), 0).max(axis=1, keepdims=True)
    return greedy_actions(ahead, GAIN_TOLERANCE * np.maximum(size, mdp.expect(np.abs(gain))))


def _compare(new: Values, old: Values) -> int:
    """1 if `new` is clearly better somewhere, -1 if it is clearly worse, otherwise 0."""
    if progress := _compare_gains(new.gain, old.gain):
        return progress
    with np.errstate(invalid="ignore"):
        rise, scale = np.nan_to_num(new.bias - old.bias), min(largest(new.bias), largest(old.bias))
    if -rise.min() > 1e-9 * scale and -rise.min() > new.largest_error + old.largest_error:
        return -1
    return int(rise.max() > 1e-12 * scale and rise.sum() > 0)


def _compare_gains(new: Floats, old: Floats) -> int:
    clear = _gains_differ(new, old)
    return -1 if (clear & (new < old)).any() else int(clear.any())


def _gains_differ(new: Floats, old: Floats) -> Bools:
    differ: Bools = (np.abs(new - old) > GAIN_TOLERANCE * largest(old)) | (np.sign(new) != np.sign(old))
    return differ
