"""Choosing among the best actions: those that end the episode soonest, since real episodes get cut."""

from dataclasses import replace

import numpy as np

from tdlab.agents.exploration import epsilon_greedy
from tdlab.exact.evaluation.evaluate import Evaluation
from tdlab.exact.evaluation.markov_reward_process import Values
from tdlab.exact.evaluation.product_mdp import product_mdp
from tdlab.exact.linalg.rounding import CANCELLED, TIED, largest
from tdlab.exact.mdp.end_components import can_reach
from tdlab.exact.mdp.matrices import mdp_matrices
from tdlab.exact.mdp.policy_iteration import best_actions, discounted_optimum, iterate_policies
from tdlab.exact.mdp.value_iteration import Backup
from tdlab.problems.model import Model
from tdlab.support.arrays import Bools, Ints

CLOSEST_TIE = 1e-12


def break_ties(model: Model, epsilon: float, values: Values, actions: Ints) -> tuple[Bools, Ints]:
    """The actions to split evenly in each state, and one of them. Following `actions` earns `values`."""
    backup = Backup.of(mdp_matrices(model), model.gamma, epsilon)
    # Over all the steps, near ties may cost a share TIED of the values.
    tolerance = TIED * (1 - model.gamma) or CLOSEST_TIE
    numbers = np.arange(model.n_actions)
    one: Bools = actions[:, None] == numbers
    tied = one | best_actions(backup, values, min(max(tolerance, CANCELLED), CLOSEST_TIE))
    if np.array_equal(tied, one):
        return one, actions

    def lossless(chosen: Bools, otherwise: Bools) -> Bools:
        """Without enough discount, actions can each be tied and yet lose together, as by going round."""
        if model.gamma < 1 and tolerance >= CANCELLED:
            return chosen
        for _ in range(3):
            if np.array_equal(chosen, otherwise):
                break
            policy = epsilon_greedy(np.where(model.legal, chosen, np.nan), epsilon)
            worse = _falls_short(Evaluation(model, policy).by_node, values)
            if not worse.any():
                return chosen
            chosen = np.where(worse[:, None], otherwise, chosen)
        return otherwise

    if backup.mdp.ends.any():
        tied, soonest = _soonest(model, replace(backup, allowed=tied), actions)
        one = lossless(soonest[:, None] == numbers, one)
    return lossless(tied | one, one), one.argmax(axis=1)


def _soonest(model: Model, backup: Backup, actions: Ints) -> tuple[Bools, Ints]:
    """The best of the allowed actions in the same problem at a cost of 1 a step, and one of them."""
    mdp, tied = backup.mdp, backup.allowed
    taken = mdp.legal if backup.epsilon else tied
    endless = ~can_reach(mdp, taken, np.asarray((taken & (mdp.ends > 0)).any(axis=1)))[:, None]
    mdp = mdp.paying(np.where(mdp.legal, -1.0, 0))
    allowed = np.where(endless, actions[:, None] == np.arange(model.n_actions), tied)
    backup = replace(Backup.of(mdp, model.gamma, backup.epsilon), allowed=allowed)
    product = replace(product_mdp(model), mdp=mdp)
    if model.gamma < 1:
        steps, actions = discounted_optimum(lambda: product, backup, actions.copy(), 0)
    else:
        best = iterate_policies(product, backup, actions)
        steps, actions = best.values, best.actions
    return np.where(endless, tied, best_actions(backup, steps, CLOSEST_TIE)), actions


def _falls_short(found: Values, best: Values) -> Bools:
    short: Bools = found.gain < best.gain - TIED * np.abs(best.gain)
    if not best.gain.all():
        scale = largest(best.bias[best.gain == 0])
        slack = TIED * np.abs(best.bias) + np.minimum(best.errors, TIED * scale)
        short |= (best.gain == 0) & ~(found.total >= best.bias - slack)
    return short
