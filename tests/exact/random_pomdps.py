"""Small random POMDPs."""

import numpy as np

from tdlab.problems.build_model import build_model
from tdlab.problems.model import Starts


def random_pomdp(seed, states=4, actions=2, observations=3, gamma=0.9, ending=0.15, rewards=(-2, 3)):
    """Sparse, with observations that depend on the action. Odd seeds see something at the start."""
    random = np.random.default_rng(seed)
    pair = np.repeat(np.arange(states * actions), random.integers(1, 4, states * actions))
    weight = random.uniform(0.2, 1, len(pair))
    first_seen = random.integers(observations, size=2) if seed % 2 else np.full(2, observations)
    return build_model(
        name=f"random-{seed}",
        gamma=gamma,
        states=range(states),
        actions=range(actions),
        observations=range(observations),
        state=pair // actions,
        action=pair % actions,
        probability=weight / np.bincount(pair, weight)[pair],
        next_state=random.integers(states, size=len(pair)),
        observation=random.integers(observations, size=len(pair)),
        reward=random.integers(*rewards, len(pair)),
        terminated=random.random(len(pair)) < ending,
        start=Starts(np.array([0.3, 0.7]), np.array([0, 1]), first_seen),
    )
