"""An order of elimination that keeps the factors of a grid sparse: George's nested dissection."""

import numpy as np

from tdlab.exact.linalg.gth_elimination import Indices
from tdlab.jit.compiler import Kernel, inline
from tdlab.support.arrays import Ints

SMALLEST_PART = 8


@Kernel
def dissect(indptr: Indices, nodes: Indices, part: Ints, order: Ints, limit: float) -> tuple[float, float]:
    """Cut each connected part at the middle level of a breadth-first search, and put the cut after the rest.

    The graph is symmetric. `part` is 0 for the nodes to be placed, which fill `order`, and -1 for others.
    Gives Σ size² and Σ size³ over the cuts, and gives up once the former passes `limit`.
    """
    n = len(part)
    level, queue = np.empty(n, np.int64), np.empty(n, np.int64)
    waiting = np.empty(n + len(nodes), np.uint32)
    n_waiting, free, label, squares, cubes = n, len(order), 0, 0.0, 0.0
    for node in range(n):
        waiting[node] = node
    while n_waiting and squares <= limit:
        n_waiting -= 1
        root = np.int64(waiting[n_waiting])
        if part[root] < 0:
            continue
        size = 0
        for _ in range(2):  # the second search starts from the far end of the first
            label += 1
            size = _search(indptr, nodes, root, label, part, level, queue)
            root = queue[size - 1]
        middle, cut = level[queue[size // 2]], 0
        for index in range(size - 1, -1, -1):
            node = queue[index]
            if size <= SMALLEST_PART or level[node] == middle:
                free -= 1
                cut += 1
                order[free], part[node] = node, -1
        squares += float(cut) ** 2
        cubes += float(cut) ** 3
        # A neighbour of the cut stands for each piece that is left, so pieces are placed one by one.
        for index in range(free, free + cut):
            for entry in range(indptr[order[index]], indptr[order[index] + 1]):
                if part[nodes[entry]] >= 0:
                    waiting[n_waiting] = nodes[entry]
                    n_waiting += 1
    return squares, cubes


@inline
def _search(
    indptr: Indices, nodes: Indices, root: np.int64, label: int, part: Ints, level: Ints, queue: Ints
) -> int:
    """Fill `queue` with the unplaced nodes connected to `root`, nearest first, and count them."""
    queue[0], level[root], part[root] = root, 0, label
    done, size = 0, 1
    while done < size:
        source = queue[done]
        done += 1
        for entry in range(indptr[source], indptr[source + 1]):
            node = nodes[entry]
            if part[node] >= 0 and part[node] != label:
                queue[size], level[node], part[node] = node, level[source] + 1, label
                size += 1
    return size
