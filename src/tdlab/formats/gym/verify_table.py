"""A check by random play that an environment does what a model says. It can refute, but not prove."""

from collections import Counter, defaultdict
from typing import Any

import numpy as np

from tdlab.problems.model import Model
from tdlab.support.labels import Numbering, quoted

PROBE_STEPS = 20_000
_LONGEST_EPISODE = 500
_SURPRISE = 25.0
"""By Chernoff's bound, a true probability gives counts this surprising with probability under 2·exp(−25)."""

_Event = tuple[int, float, bool]
"""A next state, a reward and whether the episode ended."""
_START = -1
"""Stands in for the pair, for what `reset` gives."""


def disagreement(env: Any, model: Model) -> str | None:
    """The first thing seen that the model does not allow, or None."""
    random, number = np.random.default_rng(0), Numbering("observation", model.states)
    seen: defaultdict[int, Counter[_Event]] = defaultdict(Counter)
    over, state, length = True, 0, 0
    for step in range(PROBE_STEPS):
        if over:
            observation, info = env.reset(seed=None if step else 0)
            state, length = number(observation), 0
            seen[_START][state, 0.0, False] += 1
        if "action_mask" in info and (model.legal[state] != (np.asarray(info["action_mask"]) != 0)).any():
            return f"its action mask in state {quoted(model.states[state])} differs from the actions in P"
        legal = np.flatnonzero(model.legal[state])
        action = int(legal[random.integers(len(legal))])
        observation, reward, terminated, truncated, info = env.step(model.actions[action])
        pair, state, length = state * model.n_actions + action, number(observation), length + 1
        seen[pair][state, _rounded(reward), bool(terminated)] += 1
        if truncated and not terminated and length != model.time_limit:
            return f"it cut an episode short after {length:,} steps"
        over = terminated or truncated or length == _LONGEST_EPISODE
    faults = (_mismatch(model, pair, counts) for pair, counts in seen.items())
    return next(filter(None, faults), None)


def _mismatch(model: Model, pair: int, counts: Counter[_Event]) -> str | None:
    from scipy.special import rel_entr

    probabilities, total = _probabilities(model, pair), counts.total()
    for event in dict.fromkeys([*counts, *probabilities]):
        share, probability = counts[event] / total, min(probabilities.get(event, 0.0), 1.0)
        if total * (rel_entr(share, probability) + rel_entr(1 - share, 1 - probability)) > _SURPRISE:
            what = f"state {quoted(model.states[event[0]])}"
            if pair != _START:
                what += f" with reward {event[1]:g} and terminated={event[2]}"
            return (
                f"{'reset' if pair == _START else model.describe_pair(pair)} gave {what} in "
                f"{counts[event]:,} of {total:,} tries, where the table has a probability of "
                f"{probability:.3g}"
            )
    return None


def _probabilities(model: Model, pair: int) -> dict[_Event, float]:
    if pair == _START:
        return {(int(state), 0.0, False): model.start[state] for state in np.flatnonzero(model.start)}
    outcomes = model.outcomes
    probabilities: defaultdict[_Event, float] = defaultdict(float)
    for entry in range(model.offsets[pair], model.offsets[pair + 1]):
        reward = _rounded(outcomes.reward[entry])
        event = outcomes.next_state.item(entry), reward, outcomes.terminated.item(entry)
        probabilities[event] += outcomes.probability[entry]
    return probabilities


def _rounded(reward: Any) -> float:
    """An environment may pay in single precision what its table holds in double."""
    return float(np.float32(reward))
