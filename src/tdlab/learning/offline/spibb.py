"""Safe policy improvement with baseline bootstrapping (Laroche, Trichelair and Tachet des Combes, 2019).

A pair with too few visits keeps the probability that the log gives it. The rest of a state's probability
goes to the best of the other actions. Part of the log chooses the policy, and the remainder values it.
"""

from typing import NamedTuple

import numpy as np

from tdlab.errors import InputError
from tdlab.formats.csv.trajectory_csv import Steps
from tdlab.learning.offline.empirical_model import EmpiricalModel, Fit, frequencies
from tdlab.learning.offline.log_data import LogData, usable
from tdlab.learning.offline.uncertainty import Uncertainty
from tdlab.support.arrays import Bools, Floats

CHOOSING_SHARE = 2 / 3
_MAX_ITERATIONS = 100


class Improvement(NamedTuple):
    probabilities: Floats
    changed: Bools
    """The rows in which the policy departs from the log's."""
    fit: Fit
    q: Floats
    uncertainty: Uncertainty
    held_out: EmpiricalModel


def improve(data: LogData, seed: int) -> Improvement:
    whole, (n_rows, n_actions) = data.model, data.model.visits.shape
    count = int(data.clusters.max()) + 1
    choosing = (np.random.default_rng(seed).permutation(count) < CHOOSING_SHARE * count)[data.clusters]
    trusted, chosen = _choose(_model(data, whole.steps.where(choosing), n_actions), data.enough)
    changed = np.asarray(trusted.any(axis=1))

    # Wherever the policy does as the log does, it takes one further action, made of all those steps.
    rest = np.maximum(1 - (chosen * trusted).sum(axis=1, keepdims=True), 0)
    rest[rest < 1e-12] = 0
    merged = whole.steps._replace(action=np.where(trusted.ravel()[whole.pair], whole.steps.action, n_actions))
    held_out, both = (_model(data, part, n_actions + 1) for part in (merged.where(~choosing), merged))
    fit, fit_to_both = (model.fit(np.hstack([chosen * trusted, rest])) for model in (held_out, both))
    steps = whole.steps.where(~choosing)
    others = data.behaviour * ~trusted
    probabilities = chosen * trusted + rest * others / np.maximum(others.sum(axis=1, keepdims=True), 1e-300)
    clusters = data.clusters[~choosing][usable(steps, n_rows)]
    copying = _copying_variance(whole, ~trusted, fit.occupancy[:, -1])
    uncertainty = Uncertainty(
        held_out, fit, clusters, data.n_starts, both, fit_to_both, policy_variance=copying
    )
    q = _model(data, steps, n_actions).backup(fit.v)
    return Improvement(probabilities, changed, fit, q, uncertainty, held_out)


def _copying_variance(whole: EmpiricalModel, copied: Bools, occupancy: Floats) -> float:
    """Frequencies are not quite the probabilities behind them, so a copy is worth more or less."""
    visits = whole.visits * (copied & np.isfinite(whole.behaviour.q))
    q, count = np.where(visits > 0, whole.behaviour.q, 0), np.maximum(visits.sum(axis=1, keepdims=True), 1)
    deviation = q - (visits * q).sum(axis=1, keepdims=True) / count
    return float((visits * np.square(occupancy[:, None] * deviation / count)).sum())


def _model(data: LogData, steps: Steps, n_actions: int) -> EmpiricalModel:
    kept = usable(steps, len(data.rows))
    if not kept.any():
        raise InputError(
            f"{data.log.name} is too short both to choose a policy and to value it; record more."
        )
    return EmpiricalModel(steps.where(kept), (len(data.rows), n_actions), data.model.gamma, data.model.start)


def _choose(model: EmpiricalModel, enough: int) -> tuple[Bools, Floats]:
    """Policy iteration from the log's policy. Gives the pairs that it has set, and the policy."""
    behaviour, fit = frequencies(model.visits), model.behaviour
    trusted = model.visits >= enough
    trusted &= trusted.sum(axis=1, keepdims=True) > 1
    free = (behaviour * trusted).sum(axis=1)
    policy, changed = behaviour, np.zeros(len(free), np.bool_)
    for _ in range(_MAX_ITERATIONS):
        usable_q = np.where(trusted & np.isfinite(fit.q), fit.q, -np.inf)
        best = usable_q.argmax(axis=1)[:, None] == np.arange(trusted.shape[1])
        greedy = np.where(trusted, best * free[:, None], behaviour)
        q = np.where(np.isfinite(usable_q), usable_q, 0)
        advantage = ((greedy - policy) * q).sum(axis=1)
        better = advantage > 1e-9 * np.abs(q).max()
        if not better.any():
            break
        proposal = np.where(better[:, None], greedy, policy)
        fit = model.fit(proposal)
        if np.isposinf(fit.v).any():  # at γ = 1, a cycle that pays may be an accident of the sample
            break
        policy, changed = proposal, changed | better
    return trusted & changed[:, None], policy
