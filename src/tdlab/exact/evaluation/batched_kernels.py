"""Eliminating the chains of many policies abreast: each operation is done for a row of policies at once.

As in elimination.py, nothing is subtracted. A chance that is not 0 is kept from becoming 0, so a pivot of 0
means exactly that the node belongs to a closed class.
"""

from typing import NamedTuple

import numpy as np

from tdlab.exact.linalg.gth_elimination import SMALLEST_PIVOT, Indices
from tdlab.jit.compiler import Kernel
from tdlab.support.arrays import Floats, Ints

BATCH = 32
ENDS, TRAPPED, REWARD = range(3)


class Plan(NamedTuple):
    """The entries that the chain of any policy can have, those that elimination adds included.

    Rows are the nodes in order, and then the start. Columns are the nodes, and then ENDS, TRAPPED and REWARD.
    """

    indptr: Ints
    columns: Ints
    entry_at: Ints
    """(rows, columns): the number of each entry, or -1."""
    term_indptr: Indices
    term_pairs: Indices
    term_weights: Floats
    """At first an entry is the sum of its terms: a weight times the policy's chance of a pair."""


@Kernel
def eliminate_batch(plan: Plan, policies: Floats, out: Floats) -> None:
    """From (pairs, policies) to (3, policies): where the start leads, and the reward on the way."""
    indptr, columns, entry_at, term_indptr, term_pairs, term_weights = plan
    n = len(entry_at) - 1
    entries, pivot = np.empty((len(columns), BATCH)), np.empty(BATCH)
    for first in range(0, policies.shape[1], BATCH):
        width = min(BATCH, policies.shape[1] - first)
        for entry in range(len(columns)):
            total = entries[entry]
            total[:] = 0
            for term in range(term_indptr[entry], term_indptr[entry + 1]):
                weight, probabilities = term_weights[term], policies[term_pairs[term], first:]
                for policy in range(width):
                    total[policy] += weight * probabilities[policy]

        for node in range(n):
            onward, reward = indptr[node], indptr[node + 1] - 1
            while columns[onward] < node:
                onward += 1
            pivot[:] = 0
            for entry in range(onward, reward):
                for policy in range(width):
                    pivot[policy] += entries[entry, policy]
            for policy in range(width):
                closed = pivot[policy] == 0
                entries[reward - 1, policy] += closed
                pivot[policy] = 1 / max(pivot[policy] + closed, SMALLEST_PIVOT)

            for row in range(node + 1, n + 1):
                if entry_at[row, node] < 0:
                    continue
                share = entries[entry_at[row, node]]
                for policy in range(width):
                    share[policy] *= pivot[policy]
                for entry in range(onward, reward + 1):
                    if entry_at[row, columns[entry]] < 0:  # a way back to the row's own node
                        continue
                    source, target = entries[entry], entries[entry_at[row, columns[entry]]]
                    if entry == reward:
                        for policy in range(width):
                            target[policy] += share[policy] * source[policy]
                    else:
                        for policy in range(width):
                            faintest = min(share[policy], source[policy], SMALLEST_PIVOT)
                            target[policy] += max(share[policy] * source[policy], faintest)

        for column in range(3):
            for policy in range(width):
                out[column, first + policy] = entries[entry_at[n, n + column], policy]
