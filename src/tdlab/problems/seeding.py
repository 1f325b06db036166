"""Bringing under tdlab's seed the random numbers that an environment draws without asking `reset`."""

import os
import random
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

_BIT_GENERATOR: Any = np.random.bit_generator
_lock = threading.RLock()
"""The global generators can serve only one run at a time."""
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_lock._at_fork_reinit)  # type: ignore[attr-defined]


@contextmanager
def seeded(seed: Sequence[int], generators: dict[str, Any]) -> Iterator[Callable[[], dict[str, Any]]]:
    """Seed `random`, `numpy.random`, these generators and any new unseeded NumPy one; then restore them.

    Gives a function that returns the state of each generator drawn from so far, and under "entropy" the
    seeds that new ones took.
    """
    generators = {"random": random, "numpy": np.random} | generators
    entropy, taken, owner = random.Random(f"{list(seed)} entropy"), [], threading.get_ident()

    def random_bits(count: int) -> int:
        if threading.get_ident() != owner:
            return random.SystemRandom().getrandbits(count)
        taken.append(entropy.getrandbits(count))
        return taken[-1]

    def drawn() -> dict[str, Any]:
        now = {name: repr(_state(generator)) for name, generator in generators.items()}
        return {name: state for name, state in now.items() if state != fresh[name]} | {"entropy": taken}

    with _lock, ExitStack() as restoring:
        for name, generator in generators.items():
            restoring.callback(_set_state, generator, _state(generator))
            _reseed(generator, random.Random(f"{list(seed)} {name}").getrandbits(128))
        fresh = {name: repr(_state(generator)) for name, generator in generators.items()}
        # NumPy has no switch for this, and Gymnasium's random maps come from such a generator.
        restoring.callback(setattr, _BIT_GENERATOR, "randbits", _BIT_GENERATOR.randbits)
        _BIT_GENERATOR.randbits = random_bits
        yield drawn


def _state(generator: Any) -> Any:
    if hasattr(generator, "getstate"):
        return generator.getstate()
    state = generator.get_state(legacy=False) if hasattr(generator, "get_state") else _bits(generator).state
    return state | {"state": {name: np.asarray(part).tolist() for name, part in state["state"].items()}}


def _set_state(generator: Any, state: Any) -> None:
    if hasattr(generator, "setstate"):
        generator.setstate(state)
    elif hasattr(generator, "set_state"):
        generator.set_state(state)
    else:
        _bits(generator).state = state


def _reseed(generator: Any, seed: int) -> None:
    if hasattr(generator, "getstate"):
        generator.seed(seed)
    else:
        kind = getattr(np.random, _state(generator)["bit_generator"])
        _set_state(generator, kind(seed).state | {"has_gauss": 0})


def _bits(generator: Any) -> Any:
    return getattr(generator, "bit_generator", generator)
