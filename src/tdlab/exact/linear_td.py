"""Where semi-gradient TD(λ) settles with linear features (Sutton and Barto, sections 9.4 and 11.2).

Over pairs, let X hold the features, D the behaviour's long-run share of steps, P the transitions under the
target policy, and r the rewards. The expected update is w ← w + α·(b − A·w), with

    A = XᵀD·(I − γλP)⁻¹·(I − γP)·X        b = XᵀD·(I − γλP)⁻¹·r

It converges for small α if the eigenvalues of A have positive real parts. Traces accumulate and, off-policy,
are weighted by importance ratios.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from tdlab.agents.features.feature_maps import check_features, matrix_on
from tdlab.errors import InputError, check_count, check_number
from tdlab.exact.evaluation.align_policy import match_policy
from tdlab.exact.linalg.csr import choice_matrix
from tdlab.exact.mdp.matrices import mdp_matrices
from tdlab.problems.labelled_outcomes import as_floats
from tdlab.problems.model import Model
from tdlab.support.arrays import Bools, Floats, check_fits

MAX_WEIGHTS = 4_000
_NEGLIGIBLE = 1e-11
_RESTART = 1e-14
"""A probability of starting again, which picks the long-run distribution that play reaches from the start."""


@dataclass(frozen=True, eq=False, repr=False)
class FixedPoint:
    weights: Floats
    """(features, actions): the smallest solution of A·w = b. Learning from 0 ends here, or diverges."""
    q: Floats
    """(states, actions), NaN for illegal pairs."""
    diverges: bool
    """Whether the expected update leads away from the fixed point, however small α is."""
    matrix: Floats
    """A, over `weights.ravel()`."""
    vector: Floats
    """b"""

    def __repr__(self) -> str:
        fate = "diverges" if self.diverges else "converges"
        return f"<FixedPoint: {len(self.weights):,} features; the expected update {fate}>"

    def expected_weights(self, start: Any, alpha: float, updates: int) -> Floats:
        """(updates + 1, features, actions): where the expected update takes the weights `start`."""
        first, alpha = as_floats("start", start), check_number("alpha", alpha, 0)
        if first.shape not in ((), self.weights.shape):
            raise InputError(
                f"start has shape {first.shape}; give a number, or {self.weights.shape} weights."
            )
        check_fits("the path", 8 * (check_count("updates", updates) + 1) * self.weights.size, "ask for fewer")
        path = np.empty((updates + 1, self.weights.size))
        path[0] = first.ravel()
        for time in range(updates):
            path[time + 1] = path[time] + alpha * (self.vector - self.matrix @ path[time])
        return path.reshape(-1, *self.weights.shape)


def fixed_point(model: Model, features: Any, policy: Any, target_policy: Any, lam: float) -> FixedPoint:
    if model.hidden:
        raise InputError(f"{model.name} has hidden state; give its fully_observed() form, with features.")
    if model.gamma == 1 and model.continuing:
        raise InputError(f"{model.name} never ends, so at γ = 1 there is no fixed point; give a lower gamma.")
    lam, of_states = check_number("lam", lam, 0, 1), matrix_on(check_features(features), model.states)
    size = of_states.shape[1] * model.n_actions
    if size > MAX_WEIGHTS:
        raise InputError(f"these features make {size:,} weights; give at most {MAX_WEIGHTS:,}.")
    check_fits("the fixed point", 48 * model.legal.size * size, "use fewer features")
    behaviour, target = _probabilities(model, policy), _probabilities(model, target_policy)
    target = behaviour if target_policy is None else target
    untaken = np.argwhere((target > 0) & (behaviour == 0) & model.reachable[:, None])
    if len(untaken):
        pair = model.describe_pair(untaken[0] @ [model.n_actions, 1])
        raise InputError(f"the target policy needs {pair}, which policy never takes; let policy explore.")

    shares, x = _long_run_shares(model, behaviour), np.kron(of_states, np.eye(model.n_actions))
    onward = model.gamma * _between_pairs(model, target)
    try:
        traced = splu(sparse.csc_array(sparse.eye_array(len(x)) - lam * onward.T))
    except RuntimeError:
        raise InputError("the target policy may never end an episode, so λ must be below 1.") from None
    weighted = traced.solve(shares[:, None] * x).T
    matrix, vector = weighted @ (x - onward @ x), weighted @ mdp_matrices(model).rewards.ravel()

    span = _span(x, shares > 0)
    reduced = span.T @ matrix @ span
    rates = np.linalg.eigvals(reduced)
    weights = (span @ np.linalg.lstsq(reduced, span.T @ vector)[0]).reshape(-1, model.n_actions)
    unsolved = np.abs(matrix @ weights.ravel() - vector).max() > 1e-6 * np.abs(vector).max()
    diverges = bool(unsolved or rates.real.min() < -_NEGLIGIBLE * np.abs(rates).max())
    return FixedPoint(weights, np.where(model.legal, of_states @ weights, np.nan), diverges, matrix, vector)


def _probabilities(model: Model, policy: Any) -> Floats:
    """(states, actions); uniform for None."""
    if policy is None:
        uniform: Floats = model.legal / model.legal.sum(axis=1, keepdims=True)
        return uniform
    product, probabilities = match_policy(model, policy)
    if product.rows.remembers:
        raise InputError("the policy has memory, which features of the state do not; give one without.")
    return probabilities


def _between_pairs(model: Model, policy: Floats) -> Any:
    return mdp_matrices(model).transitions @ choice_matrix(policy)


def _long_run_shares(model: Model, policy: Floats) -> Floats:
    """(pairs,), with an episode's end followed by a start."""
    staying = (1 - _RESTART) * _between_pairs(model, policy)
    solver = splu(sparse.csc_array(sparse.eye_array(policy.size) - staying.T))
    visits = solver.solve((model.start[:, None] * policy).ravel())
    shares = visits / visits.sum()
    return np.where(shares > _NEGLIGIBLE, shares, 0.0)


def _span(x: Any, visited: Bools) -> Floats:
    """An orthonormal basis of the directions in which learning can move the weights."""
    _, lengths, directions = np.linalg.svd(x[visited], full_matrices=False)
    if not lengths[0]:
        raise InputError("the features are 0 wherever the policy goes, so nothing is learned; give others.")
    span: Floats = directions[lengths > _NEGLIGIBLE * lengths[0]].T
    return span
