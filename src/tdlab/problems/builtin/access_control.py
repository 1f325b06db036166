"""The access-control queue (Sutton and Barto, example 10.2)."""

import numpy as np
from scipy.special import comb

from tdlab.errors import check_count, check_number
from tdlab.problems.build_model import build_model
from tdlab.problems.model import Model

PRIORITIES = (1, 2, 4, 8)


def access_control(servers: int = 10, release: float = 0.06) -> Model:
    """Accept or reject customers who pay 1, 2, 4 or 8 for one of a few servers. It never ends.

    A state is (free servers, what the next customer pays). At each step, each busy server becomes free with
    probability `release`.
    """
    servers, release = check_count("servers", servers, high=200), check_number("release", release, 0, 1)
    kinds = len(PRIORITIES)
    free, kind, accept, freed, next_kind = np.indices((servers + 1, kinds, 2, servers + 1, kinds))
    busy = servers - free + accept
    possible = (accept <= free) & (freed <= busy)
    binomial = comb(busy, freed) * release**freed * (1 - release) ** (busy - freed).clip(0)
    return build_model(
        name="access-control",
        gamma=1,
        states=tuple((count, priority) for count in range(servers + 1) for priority in PRIORITIES),
        actions=("reject", "accept"),
        state=(free * kinds + kind)[possible],
        action=accept[possible],
        next_state=((free - accept + freed) * kinds + next_kind)[possible],
        probability=binomial[possible] / kinds,
        reward=(accept * np.take(PRIORITIES, kind))[possible],
        start=np.repeat(np.arange(servers + 1) == servers, kinds) / kinds,
    )
