"""Proof that no policy does much better than a given one at γ = 1, where backups do not contract.

If r + Pu < u for every pair, then every loop loses reward and no policy earns more than u. Such a u is made
by adding to the policy's values the most that rounding and near ties could add up to along any way. Loops
that pay nothing can never satisfy the inequality, so each counts as one state, in which play may stop.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tdlab.exact.evaluation.markov_reward_process import FAINTEST_GAIN, Chain, Values
from tdlab.exact.linalg.csr import choice_matrix, from_parts, reached, row_of_entry
from tdlab.exact.linalg.rounding import ROUNDING, TIED, largest
from tdlab.exact.linalg.solve_chain import Transitions
from tdlab.exact.mdp.end_components import end_components, heading_for
from tdlab.exact.mdp.matrices import MDPMatrices
from tdlab.exact.mdp.policy_iteration import LARGEST_BIAS, EvaluatedPolicy
from tdlab.exact.mdp.value_iteration import Backup
from tdlab.support.arrays import Bools, Floats, Ints

MAX_ROUNDS = 30
NEAR_CEILING = 1e-12, 1e-9, 1e-6
"""Values this close to the ceiling are raised to it: among them, near ties can wander almost for ever."""


class _Loops(NamedTuple):
    """End components: a label for each state, and the pairs that stay within their own."""

    label: Ints
    inner: Bools

    def highest(self, values: Floats) -> Floats:
        """For each state, the largest of `values` over its component."""
        top = np.full(len(values), -np.inf)
        np.maximum.at(top, self.label, values)
        return top[self.label]

    def highest_inner(self, of_pairs: Floats) -> Floats:
        """The same over the pairs that stay within it."""
        return self.highest(np.where(self.inner, of_pairs, -np.inf).max(axis=1))


def certify(backup: Backup, best: EvaluatedPolicy, continuing: bool) -> tuple[Values, Ints]:
    """The policy's values, with errors that hold against the optimum, and the strongest rival policy met.

    Gains are bounded closely only if the problem is `continuing`. Elsewhere their signs are what counts.
    """
    mdp, values = backup.mdp, best.values
    finite = values.gain == 0
    gain_errors = _gain_errors(backup, best, continuing) if values.gain.any() else values.gain_errors
    if not finite.any():
        return replace(values, gain_errors=gain_errors), best.actions

    # A pair that can lead to a losing state has the value -inf, so it is no rival.
    allowed = mdp.legal & finite[:, None] & (mdp.expect(1.0 * ~finite) == 0)
    loops = _loops(backup, best, allowed & (mdp.rewards == 0) & (mdp.cancelled == 0))
    v = np.where(finite, np.clip(values.bias, -LARGEST_BIAS, LARGEST_BIAS), 0)
    # If only endings pay, no policy earns more than the best ending.
    most = mdp.rewards + mdp.reward_errors
    with np.errstate(divide="ignore", over="ignore"):
        ceiling = largest(most[most > 0] / mdp.ends[most > 0]) * (1 + 2 * mdp.rounding)
    above, rival = _upper_bound(backup, best.actions, v, np.zeros(len(v)), ceiling, allowed, loops)
    if np.isinf(above).any():
        gain_errors = np.where(finite, np.inf, gain_errors)
    gap = above - v + ROUNDING * np.abs(above)
    return Values(values.gain, gain_errors, values.find_bias, lambda: np.maximum(values.errors, gap)), rival


def _gain_errors(backup: Backup, best: EvaluatedPolicy, continuing: bool) -> Floats:
    """Whatever h is, the gain of a loop is the mean of r + Ph − h over its pairs (Odoni's bounds)."""
    mdp, gain, errors = backup.mdp, best.values.gain, best.values.gain_errors
    if mdp.going_on_costs and not continuing:
        return errors
    loops, states = _loops(backup, best, mdp.legal), np.arange(len(gain))
    low, high = _advantages(backup, np.clip(best.values.bias, -LARGEST_BIAS, LARGEST_BIAS))
    high_without_bias = _advantages(backup, 0 * gain)[1]
    of_loop = np.minimum(loops.highest_inner(high), loops.highest_inner(high_without_bias))
    shortfall = largest(np.maximum(gain - low[states, best.actions], 0)[best.chain.recurrent])
    ceiling = max(of_loop.max(), 0 if mdp.ends.any() else -np.inf)
    unpaid = replace(backup, mdp=mdp.paying(0 * mdp.rewards))
    above, _ = _upper_bound(unpaid, best.actions, gain, of_loop, ceiling, mdp.legal, loops)
    # Out of reach of any loop that may gain, the graph has settled which states must lose.
    settled = ~reached(mdp.predecessors, (gain > 0) | ((gain < 0) & (of_loop >= 0)))
    bounds = np.maximum(above - gain, errors + shortfall)
    signed = (settled & (gain == 0)) if continuing else (settled | (gain > 0))
    return np.where(signed, np.maximum(errors, np.minimum(bounds, 0.999 * np.abs(gain))), bounds)


def _loops(backup: Backup, best: EvaluatedPolicy, allowed: Bools) -> _Loops:
    mdp = backup.mdp
    if backup.epsilon:  # every policy takes every action, so all have the same closed classes
        spoilt = reached(mdp.predecessors, np.asarray((mdp.legal & ~allowed).any(axis=1)))
        allowed = allowed & (best.chain.recurrent & ~spoilt)[:, None]
    return _Loops(*end_components(mdp, allowed))


def _upper_bound(
    backup: Backup, actions: Ints, v: Floats, stopping: Floats, ceiling: float, allowed: Bools, loops: _Loops
) -> tuple[Floats, Ints]:
    """A bound on the total reward by allowed pairs, where play in a loop may stop and take `stopping`.

    Also the policy that collects the most advantage over `v`. The bound is `ceiling` if none better is found.
    """
    u, rival = loops.highest(np.where(loops.inner.any(axis=1), np.maximum(v, stopping), v)), actions
    for nearness in NEAR_CEILING if np.isfinite(ceiling) else [-np.inf]:
        capped = ceiling - u <= nearness * abs(ceiling)
        u = np.where(capped, np.maximum(u, ceiling), u)
        rivals = allowed & ~loops.inner & ~capped[:, None]
        advantage = np.where(rivals, _advantages(backup, u)[1], -np.inf)
        added = _by_step_costs(backup, u, advantage, ceiling)
        if added is None:
            added, rival = _by_longest_way(backup, actions, advantage, largest(u), loops)
        if added is not None:
            return np.minimum(u + added, ceiling), rival
    return np.full(len(u), ceiling), rival


def _by_step_costs(backup: Backup, u: Floats, advantage: Floats, ceiling: float) -> Floats | None:
    """Where steps cost, moving u a little towards a constant above the ceiling outweighs its advantages."""
    if np.isinf(ceiling):
        return None
    top, positive = ceiling + largest(u), advantage > 0
    cost = -_advantages(backup, np.full(len(u), top))[1][positive]
    if not (advantage[positive] < cost * TIED / 10).all():
        return None
    added: Floats = 2 * largest(advantage[positive] / cost) * (top - u)
    return added


def _by_longest_way(
    backup: Backup, actions: Ints, advantage: Floats, scale: float, loops: _Loops
) -> tuple[Floats | None, Ints]:
    """A little more than the most advantage that any policy collects from each state, and that policy."""
    mdp, n, states = backup.mdp, len(actions), np.arange(len(actions))
    margin = max(4 * ROUNDING * scale, FAINTEST_GAIN)
    # Policy iteration on the advantages, in which any state may stop. One state of each loop acts for it.
    added, acting, actions = np.zeros(n), np.zeros(n, np.bool_), actions.copy()
    for _ in range(MAX_ROUNDS):
        excess = advantage + _advantages(backup, added, paid=False)[1]
        most = excess.max(axis=1)
        if most.max() < 0:
            return added, _within_loops(backup, loops, acting, actions)
        improving = np.flatnonzero((most > -margin / 2) & (most == loops.highest(most)))
        improving = improving[np.unique(loops.label[improving], return_index=True)[1]]
        acting &= ~np.isin(loops.label, loops.label[improving])
        acting[improving], actions[improving] = True, excess[improving].argmax(axis=1)
        actor = np.full(n, -1)
        actor[loops.label[acting]] = states[acting]
        actor = np.where(actor[loops.label] < 0, states, actor[loops.label])
        chain = _joined_chain(mdp, mdp.exploring(actions, backup.epsilon) * acting[:, None], actor)
        if chain.recurrent.any():
            break
        before = added
        added = chain.values(np.where(acting, advantage[states, actions] + margin, 0)).bias[actor]
        if not (np.isfinite(added).all() and (added > before).any()):
            break
        added = np.maximum(added, 0)
    return None, _within_loops(backup, loops, acting, actions)


def _joined_chain(mdp: MDPMatrices, policy: Floats, actor: Ints) -> Chain:
    """The chain in which arriving in a state means arriving at its actor. A state with no action stops."""
    n, ends = len(policy), (policy * mdp.ends).sum(axis=1) + ~policy.any(axis=1)
    joining = from_parts(np.arange(n + 1), actor, np.ones(n), n)
    return Chain(Transitions((choice_matrix(policy) @ mdp.transitions @ joining,), ends), 1)


def _within_loops(backup: Backup, loops: _Loops, acting: Bools, actions: Ints) -> Ints:
    """The other states of each loop make for the one that acts for it."""
    return heading_for(backup.mdp, loops.inner, acting, actions) if loops.inner[acting].any() else actions


def _advantages(backup: Backup, v: Floats, paid: bool = True) -> tuple[Floats, Floats]:
    """Bounds from below and above on r + Pv − v, for each greedy action of an ε-greedy agent.

    Summed as differences of v, so that the error is small where a step rarely changes the value.
    """
    mdp, shape = backup.mdp, backup.mdp.legal.shape
    pair = row_of_entry(mdp.transitions)
    rises = mdp.transitions.data * (v[mdp.transitions.indices] - v[pair // shape[1]])
    lost = mdp.ends * v[:, None]
    total = np.bincount(pair, rises, lost.size).reshape(shape) - lost
    errors = 2 * mdp.rounding * (np.bincount(pair, np.abs(rises), lost.size).reshape(shape) + np.abs(lost))
    if paid:
        total += mdp.rewards
        errors += 2 * mdp.rounding * np.abs(mdp.rewards) + mdp.reward_errors
    bounds = np.array([total - errors, total + errors])
    if backup.epsilon:
        mean = bounds.sum(axis=2, keepdims=True) / mdp.legal.sum(axis=1, keepdims=True)
        bounds = (1 - backup.epsilon) * bounds + backup.epsilon * mean
    return bounds[0], bounds[1]
