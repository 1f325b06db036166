"""A belief policy's scores on a model: exact, or from many episodes played side by side."""

import math

import numpy as np

from tdlab.agents.policies.belief_policy import BeliefPolicy
from tdlab.errors import check_count
from tdlab.exact.evaluation.evaluate import Evaluation
from tdlab.exact.pomdp.belief.unrolling import Alignment, TooManyBeliefsError, unroll
from tdlab.exact.pomdp.histories import histories
from tdlab.learning.engine.batch import seed_or_new
from tdlab.learning.scoring.monte_carlo import Rollouts, episodes_to_play
from tdlab.problems.model import DEFAULT_MAX_STEPS, Model
from tdlab.support.arrays import Floats

_NUMBERS_AT_ONCE = 4_000_000
_NEGLIGIBLE_DISCOUNT = 1e-4


def score_beliefs(
    model: Model,
    policy: BeliefPolicy,
    horizon: int | None,
    exact: bool | None,
    episodes: int | None,
    seed: int | None,
) -> Evaluation | Rollouts:
    """Exactly where the policy meets few enough beliefs, unless `exact` says otherwise."""
    try:
        if exact is not False:
            return Evaluation(model, unroll(model, policy), horizon)
    except TooManyBeliefsError:
        if exact:
            raise
    return _roll_out(model, policy, episodes_to_play(episodes), horizon, seed)


def _roll_out(
    model: Model, policy: BeliefPolicy, episodes: int, horizon: int | None, seed: int | None
) -> Rollouts:
    """Play that never ends is stopped where the discount leaves a ten-thousandth."""
    seed = seed_or_new(seed)
    asked = None if horizon is None else check_count("horizon", horizon)
    if asked is None and model.continuing and model.gamma < 1:
        asked = math.ceil(math.log(_NEGLIGIBLE_DISCOUNT, model.gamma)) if model.gamma else 1
        asked = asked if asked <= DEFAULT_MAX_STEPS else None
    longest = min(filter(None, (asked, model.time_limit)), default=DEFAULT_MAX_STEPS)
    rng, size = np.random.default_rng(seed), max(_NUMBERS_AT_ONCE // max(policy.vectors.shape), 1)
    counts = np.diff([*range(0, episodes, size), episodes]).tolist()
    played = [_play(model, policy, count, longest, rng) for count in counts]
    returns, discounted, lengths, ended = np.hstack(played)
    cut = (ended == 0) & (longest != asked)
    return Rollouts(model, seed, longest, returns, discounted, lengths.astype(np.int64), ended > 0, cut)


def _play(model: Model, policy: BeliefPolicy, count: int, longest: int, rng: np.random.Generator) -> Floats:
    """(4, episodes): the return, the discounted return, the length, and whether the episode ended."""
    outcomes, starts, aligned = model.outcomes, model.starts, Alignment.of(model, policy)
    legal = histories(model).rows.legal[:, aligned.action]
    cumulative = np.append(0, outcomes.probability.cumsum())
    start = rng.choice(len(starts.state), count, p=starts.probability)
    state, seen, action = starts.state[start], starts.observation[start], np.full(count, -1)
    beliefs = policy.filter.before_start.repeat(count, 1)
    playing = np.arange(count)
    scores = np.zeros((4, count))
    for step in range(longest):
        key = action * len(aligned.observation) + seen
        for one in np.unique(key, return_index=True)[1].tolist():
            alike = np.flatnonzero(key == key[one])
            observation = aligned.observation.item(seen[one])
            beliefs[:, alike] = policy.filter.update(beliefs[:, alike], action.item(one), observation)
        action = policy.choose(beliefs, legal[seen].T)
        pair = state * model.n_actions + aligned.action[action]
        first, end = model.offsets[pair], model.offsets[pair + 1]
        entry = np.searchsorted(cumulative, cumulative[first] + rng.random(len(pair)), "right") - 1
        entry = np.clip(entry, first, end - 1)
        reward = rng.normal(outcomes.reward[entry], outcomes.noise[entry])
        ends = outcomes.terminated[entry]
        scores[:, playing] += reward, model.gamma**step * reward, np.ones(len(pair)), ends
        playing, beliefs, action, entry = playing[~ends], beliefs[:, ~ends], action[~ends], entry[~ends]
        state, seen = outcomes.next_state[entry], outcomes.observation[entry]
        if not len(playing):
            break
    return scores
