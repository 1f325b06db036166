"""Checking what users give for an agent's settings, and putting it in one form."""

from collections.abc import Callable, Iterable
from dataclasses import fields
from numbers import Real
from typing import Any

import numpy as np

from tdlab.agents.features.feature_maps import check_features
from tdlab.agents.schedules import Constant, Function, Schedule, parse_schedule
from tdlab.errors import InputError, check_count, check_flag, check_number, suggestion
from tdlab.support.arrays import Floats
from tdlab.support.paired_labels import MAX_BITS

LARGEST = 1e100
LARGEST_ALPHA = 1000
"""Features share α, so it may exceed 1. A table refuses that, once the problem is known."""

OWN_SETTINGS: dict[str, Callable[[str, Any], Any]] = {
    "float": check_number,
    "int": lambda name, value: check_count(name, value, -(2**62)),
    "bool": check_flag,
}
"""The check for a setting of a method's own, by its annotation."""


def check_setting_names(names: Iterable[str], kinds: Iterable[Any]) -> None:
    known = list(dict.fromkeys(field.name for kind in kinds for field in fields(kind)))
    for name in names:
        if name not in known:
            raise InputError(
                f"{name} is not a setting of an agent{suggestion(name, known)}; "
                f"the settings are {', '.join(known)}."
            )


def check_rate(name: str, rate: object, high: float) -> float | Schedule | None:
    if isinstance(rate, str) or (callable(rate) and not isinstance(rate, Schedule)):
        try:
            rate = parse_schedule(rate) if isinstance(rate, str) else Function.of(rate)
        except InputError as error:
            raise InputError(f"{name}: {error}") from None
    if isinstance(rate, Constant):
        rate = rate.value
    if not isinstance(rate, Schedule):
        return None if rate is None else check_number(name, rate, 0, high)
    for part in ("start", "end"):
        check_number(f"{name}'s {part}", getattr(rate, part, 0), 0, high)
    return rate


def check_memory(memory: object) -> int | str:
    if not isinstance(memory, str):
        return check_count("memory", memory)
    if memory != "auto":
        raise InputError(f"memory is {memory!r}; give a whole number of observations, or 'auto'.")
    return memory


def check_initial_q(value: Any) -> float | Floats:
    if isinstance(value, float | Real | str):  # Real alone is slow to test, which a large sweep feels
        return check_number("initial_q", value, -LARGEST, LARGEST)
    try:
        table = np.array(value, np.float64)
    except (TypeError, ValueError):
        table = np.empty(0)
    if table.ndim != 2 or np.isnan(table).all() or (np.abs(table) > LARGEST).any():
        raise InputError(
            "initial_q cannot be used; give a number or a (rows, actions) table of finite numbers."
        )
    table.flags.writeable = False
    return table


class PolicyTable(np.ndarray):
    """A `Policy`'s probabilities in its own order, until they are matched by name to a problem."""

    policy: Any = None


def check_target_policy(value: Any) -> float | Floats | None:
    if isinstance(value, PolicyTable) and value.policy is not None:
        return value
    if value is None or isinstance(value, Real | str):
        return (
            None if value is None else check_number("target_policy", 0 if value == "greedy" else value, 0, 1)
        )
    try:
        table = np.array(getattr(value, "probabilities", value), np.float64)
    except (TypeError, ValueError):
        table = np.empty(0)
    if table.ndim != 2 or not (table >= 0).all() or (np.abs(table.sum(axis=1) - 1) > 1e-9).any():
        raise InputError(
            "target_policy cannot be used; give an ε, a Policy, or a (rows, actions) table of probabilities "
            "whose rows add up to 1."
        )
    if hasattr(value, "rows"):
        table = named = table.view(PolicyTable)
        named.policy = value
    table.flags.writeable = False
    return table


def check_bounds(bounds: Any) -> float | tuple[tuple[float, float] | None, ...] | None:
    if bounds is None or isinstance(bounds, Real | str):
        return None if bounds is None else check_number("bounds", bounds, 1e-12)
    try:
        pairs = tuple(None if pair is None else (float(pair[0]), float(*pair[1:])) for pair in bounds)
    except (TypeError, ValueError, IndexError):
        raise InputError(f"bounds is {bounds!r}; give a number, or (low, high) for each dimension.") from None
    for dimension, pair in enumerate(pairs):
        if pair is not None and not -LARGEST < pair[0] < pair[1] < LARGEST:
            raise InputError(
                f"bounds for dimension {dimension} are {pair}; give finite numbers, the lower first."
            )
    return pairs


def _optional(check: Callable[..., Any], *limits: float) -> Callable[[str, Any], Any]:
    return lambda name, value: None if value is None else check(name, value, *limits)


SETTING_CHECKS: dict[str, Callable[[str, Any], Any]] = {
    "alpha": lambda name, value: check_rate(name, value, LARGEST_ALPHA),
    "epsilon": lambda name, value: check_rate(name, value, 1),
    "temperature": lambda name, value: check_rate(name, value, LARGEST),
    "gamma": _optional(check_number, 0, 1),
    "ucb": lambda name, value: check_number(name, value, 0, LARGEST),
    "target_policy": lambda _, value: check_target_policy(value),
    "lam": lambda name, value: check_number(name, value, 0, 1),
    "n_step": lambda name, value: check_count(name, value, high=100_000),
    "memory": lambda _, value: check_memory(value),
    "memory_bits": lambda name, value: check_count(name, value, 0, MAX_BITS),
    "initial_q": lambda _, value: check_initial_q(value),
    "features": lambda _, value: check_features(value),
    "tilings": _optional(check_count, 1, 1024),
    "tiles": _optional(check_count, 1, 10**6),
    "bounds": lambda _, value: check_bounds(value),
    "gain_rate": lambda name, value: check_number(name, value, 0, LARGEST),
    **dict.fromkeys(
        ("double", "remember_actions", "choose_after_update", "backoff", "average_reward", "compiled"),
        check_flag,
    ),
}
"""For each setting that all agents have, apart from `trace`."""
