"""Logs of known problems, sampled without the library's own sampler."""

import numpy as np
import pandas as pd


def admission(room=8):
    """A queue that lets in neither, one or both of two classes of customer."""
    arrivals, fees = np.array([0, 0.3, 0.55]), np.array([0, 3, 4])
    waiting = np.arange(room + 1)
    has_room = (waiting < room)[:, None]
    up, down = (np.eye(room + 1)[(waiting + step).clip(0, room)] for step in (1, -1))
    transitions = [rate * up + 0.45 * down + (0.55 - rate) * np.eye(room + 1) for rate in arrivals]
    return np.array(transitions), has_room * fees - 0.3 * waiting[:, None]


def long_runs(transitions, rewards, mix, steps, count, seed=0):
    """`count` logs from state 0, in which the actions are drawn from `mix` whatever the state."""
    generator, cumulative = np.random.default_rng(seed), transitions.cumsum(axis=2)[..., :-1]
    action, draws = generator.choice(len(mix), (steps, count), p=mix), generator.random((steps, count, 1))
    state = np.zeros((steps, count), int)
    for t in range(steps - 1):
        state[t + 1] = (cumulative[action[t], state[t]] < draws[t]).sum(axis=1)
    return [
        pd.DataFrame({"state": s, "action": a, "reward": rewards[s, a]})
        for s, a in zip(state.T, action.T, strict=True)
    ]
