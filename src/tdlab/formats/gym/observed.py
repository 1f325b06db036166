"""An environment seen through the user's `observe`, which turns any observation into a table's row."""

import hashlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from reprlib import repr as brief
from typing import Any

import numpy as np

from tdlab.agents.action_masks import as_mask
from tdlab.errors import InputError, call
from tdlab.problems.declared_spaces import ObservationCheck, declared_observations
from tdlab.problems.identity import identity_of
from tdlab.problems.live_environment import Live
from tdlab.support.labels import as_key, own_copy

SURVEY_STEPS = 5000
FEW_SPARE_ROWS, MANY_SPARE_ROWS = 2**12, 2**16


def observed(problem: Live, observe: Any, declared: Any) -> Live:
    """`declared` are the `observations` that `observe` can give, as for a simulator, or None."""
    if not callable(observe):
        raise InputError(f"observe is {brief(observe)}; {problem.name} is stepped live, so give a function.")
    identity = {**problem.identity, **identity_of({"observe": observe, "observations": declared})}
    if declared is not None:
        observations, ranges = declared_observations(declared)
        row_of = partial(_checked, observe, ObservationCheck(observations, ranges, "observe"))
        return replace(problem, observations=observations, observe=row_of, identity=identity)
    met = call(f"{problem.name}, in random play,", partial(_survey, problem, observe))
    labels = list(dict.fromkeys(met))
    if len(labels) > len(met) / 10 and any(map(_has_fraction, labels)):
        raise InputError(
            f"observe gives continuous values, such as {brief(labels[0])}; round them, or give "
            "observations=[(low, high), ...] to have them tile coded."
        )
    spare = FEW_SPARE_ROWS if set(met[: len(met) // 2]) == set(met) else MANY_SPARE_ROWS
    with suppress(TypeError):
        labels = sorted(labels)
    note = (
        f"observe gave {len(labels):,} values in {SURVEY_STEPS:,} random steps, and each has a row. Any "
        f"other is hashed to one of {spare:,} spare rows, which two may share; observations= declares all."
    )
    return replace(
        problem,
        observations=(*labels, *map(_spare_label, range(spare))),
        observe=partial(_surveyed, observe, frozenset(labels), spare),
        identity=identity,
        notes=(*problem.notes, note),
    )


def _survey(problem: Live, observe: Callable[[Any], Any]) -> list[Any]:
    chooser, met, length = np.random.default_rng(0), list[Any](), 0
    with problem.open(0, 0, 0) as env:
        while len(met) < SURVEY_STEPS:
            if length == 0:
                observation, info = env.reset(None if met else 0)
            met.append(_label(observe(observation)))
            mask = as_mask(info.get("action_mask", [True] * problem.n_actions), problem.actions, True)
            action = own_copy(problem.actions[chooser.choice(np.flatnonzero(mask))])
            observation, _, terminated, truncated, info = env.step(action)
            length = 0 if terminated or truncated or length + 1 == problem.max_steps else length + 1
    return met


def _checked(observe: Any, check: ObservationCheck, observation: Any, last: bool = False) -> Any:
    return check(observe(observation), last)


def _surveyed(observe: Any, known: frozenset[Any], spare: int, observation: Any, last: bool = False) -> Any:
    label = _label(observe(observation))
    return label if label in known else _spare_label(int(_digest(repr(label).encode()), 16) % spare)


def _label(value: Any) -> Any:
    """A value that a file can hold, and that is the same in any process."""
    if isinstance(value, bytes):
        return _digest(value)
    if isinstance(value, Mapping):
        return _label(sorted(value.items()))
    if isinstance(value, tuple | list):
        return tuple(map(_label, value))
    if not isinstance(key := as_key(value), int | float | str | tuple | None):
        raise InputError(
            f"observe gave {brief(value)}; give numbers, text, bytes, arrays or tuples of those."
        )
    return key


def _has_fraction(label: Any) -> bool:
    if isinstance(label, tuple):
        return any(map(_has_fraction, label))
    return isinstance(label, float) and label % 1 != 0


def _digest(data: bytes) -> str:
    return hashlib.blake2b(data, digest_size=8).hexdigest()


def _spare_label(number: int) -> str:
    return f"spare {number}"
