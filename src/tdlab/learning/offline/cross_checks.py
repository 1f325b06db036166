"""What a log itself can show of the assumptions behind an estimate."""

import numpy as np
from scipy.special import gammaln, logsumexp, stdtrit

from tdlab.formats.csv.typed_columns import joint_codes
from tdlab.learning.offline.empirical_model import Fit
from tdlab.learning.offline.log_data import LogData
from tdlab.learning.offline.uncertainty import Interval
from tdlab.support.arrays import Floats
from tdlab.support.labels import quoted

_MAX_TESTED = 200_000
_CONCENTRATIONS = (2, 20, 200, 2000)
_EVIDENCE = 1000
"""A Markov log shows this Bayes factor less than once in as many logs."""
_MIN_EFFECTIVE_EPISODES = 30


def markov_notes(data: LogData) -> list[str]:
    """A warning, if the state before helps to predict what follows a pair.

    Against one multinomial for each pair, the alternative draws one from a Dirichlet around it for each
    earlier state. A Bayes factor stays valid where counts are small, as a χ² test does not.
    """
    steps = data.model.steps
    later = np.flatnonzero(~steps.first[:_MAX_TESTED])
    if not len(later):
        return []
    pair, first = joint_codes(data.model.pair[later])
    reward, size = steps.reward[later], np.bincount(pair)
    high = reward > (np.bincount(pair, reward) / size)[pair]
    outcome = joint_codes(pair, np.where(steps.terminated, -1, steps.next_state)[later], high.astype(int))[0]
    context, of_context = joint_codes(pair, steps.state[later - 1])
    cell, of_cell = joint_codes(context, outcome)
    share = (np.bincount(outcome)[outcome] / size[pair])[of_cell]
    in_cell, in_context = np.bincount(cell), np.bincount(context)
    factors = np.array(
        [
            np.bincount(
                pair[of_cell], gammaln(a * share + in_cell) - gammaln(a * share) - in_cell * np.log(share)
            )
            - np.bincount(pair[of_context], gammaln(a + in_context) - gammaln(a))
            for a in _CONCENTRATIONS
        ]
    )
    # Either one pair is at fault, or all are.
    one, every = logsumexp(factors, b=1 / factors.size), logsumexp(factors.sum(axis=1), b=1 / len(factors))
    if np.logaddexp(one, every) < np.log(2 * _EVIDENCE):
        return []
    worst = later[first[factors.max(axis=0).argmax()]]
    state, action = data.rows.texts[steps.state[worst]], data.rows.actions[steps.action[worst]]
    return [
        f"The state is not Markov: what follows action {quoted(action)} in state {state} depends on what "
        "came before. The estimate may be wrong by more than its interval; add columns to the state, "
        f"or give memory={data.rows.memory + 1} (--memory)."
    ]


def doubly_robust(data: LogData, fit: Fit, probabilities: Floats) -> tuple[float, Interval]:
    """The value, corrected by TD errors that are weighted with the logged propensities.

    Weights are multiplied along each episode, which needs no Markov state. Where that leaves too few
    episodes that count, as in one long run, each step has only its own ratio and its state's occupancy.
    """
    model, steps = data.model, data.model.steps
    ratio = probabilities.ravel()[model.pair] / steps.propensity
    first = steps.first
    begin = np.maximum.accumulate(np.where(first, np.arange(len(first)), 0))

    def running(terms: Floats) -> Floats:
        total = np.cumsum(terms)
        within: Floats = total - (total - terms)[begin]
        return within

    logarithm = running(np.log(np.where(ratio > 0, ratio, 1)))
    product = np.exp(np.minimum(logarithm, 300)) * (running(1.0 * (ratio == 0)) == 0)
    last = product[np.roll(first, -1)]
    effective = last.sum() ** 2 / max(np.square(last).sum(), 1e-300)
    if effective >= _MIN_EFFECTIVE_EPISODES and data.n_starts:
        weight = product * model.gamma ** (np.arange(len(first)) - begin) / first.sum()
    else:
        weight = ratio * (fit.occupancy.sum(axis=1) / np.maximum(model.visits.sum(axis=1), 1))[steps.state]
    with np.errstate(invalid="ignore"):
        terms = np.nan_to_num(weight * (model.targets(fit.v) - fit.q.ravel()[model.pair]), posinf=0, neginf=0)
    sums = np.bincount(data.clusters, terms)
    value = fit.value + float(sums.sum())
    margin = stdtrit(max(len(sums) - 1, 1), 0.975) * np.sqrt(len(sums) * sums.var())
    return value, (value - float(margin), value + float(margin))
