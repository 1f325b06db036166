"""From a model's outcomes to what the Bellman equations need of each pair, in one pass."""

import numpy as np

from tdlab.exact.linalg.gth_elimination import Indices
from tdlab.jit.compiler import Kernel
from tdlab.problems.model import Outcomes
from tdlab.support.arrays import Floats


@Kernel
def tabulate(
    outcomes: Outcomes, indptr: Indices, next_states: Indices, probabilities: Floats, sums: Floats
) -> None:
    """Fill the sparse matrix of the outcomes that go on, and `sums`, whose three rows are for each pair.

    They are the expected reward, its expected size, and the chance of ending.
    """
    pairs, given, targets, _, rewards, _, terminated = outcomes
    entry, free = np.uint64(0), np.uint64(0)
    for pair in range(len(indptr) - 1):
        reward, size, ending = 0.0, 0.0, 0.0
        while entry < len(pairs) and pairs[entry] == pair:
            probability = given[entry]
            reward += probability * rewards[entry]
            size += probability * abs(rewards[entry])
            if terminated[entry]:
                ending += probability
            else:
                next_states[free], probabilities[free] = targets[entry], probability
                free += np.uint64(1)
            entry += np.uint64(1)
        indptr[pair + 1], sums[0, pair], sums[1, pair], sums[2, pair] = free, reward, size, ending
