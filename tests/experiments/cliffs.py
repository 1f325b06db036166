"""What the tests of experiments share. They keep to the cliff at constant rates, which compiles few loops."""

import numpy as np

import tdlab

SWEEP = {"alpha": [0.2, 0.5], "epsilon": 0.1, "episodes": 100, "runs": 1000, "seed": 7}


def sweep(**changes):
    """Several shards for each setting."""
    return tdlab.compare("cliff-walking", ["sarsa", "q-learning"], **SWEEP | changes)


def bits(comparison):
    arrays = [*comparison.measured.columns.values(), *comparison.measured.curves]
    own = [np.ascontiguousarray(array).tobytes() for array in arrays] + [comparison.table().to_csv()]
    return own + (bits(comparison.winners) if comparison.winners else [])


class Corridor:
    """A live environment: three steps to the right end an episode."""

    def __init__(self, prize=1.0):
        from gymnasium.spaces import Discrete

        self.observation_space, self.action_space, self.prize = Discrete(4), Discrete(2), prize

    def reset(self, seed=None, options=None):
        if seed is not None:
            self.random = np.random.default_rng(seed)
        self.place = 0
        return 0, {}

    def step(self, action):
        self.place = self.place + 1 if action == 1 and self.random.random() < 0.9 else 0
        return self.place, self.prize * (self.place == 3), self.place == 3, False, {}

    def close(self):
        pass
