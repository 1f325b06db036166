"""From the agents and the values to try, to the list of settings that an experiment runs."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import chain, compress, islice, product
from numbers import Real
from types import FunctionType
from typing import Any

import numpy as np

from tdlab.agents.agent import Agent
from tdlab.agents.features.feature_maps import FeatureFunction, Fourier
from tdlab.agents.methods.registry import CLASSIC, agent_with, method_class
from tdlab.agents.schedules import Schedule
from tdlab.agents.setting_checks import check_setting_names
from tdlab.errors import InputError
from tdlab.support.caching import cache

MAX_SETTINGS = 1_000_000
_SPELLED_OUT = Schedule, Fourier, FeatureFunction, FunctionType, np.ndarray, tuple


@dataclass(frozen=True)
class Sweep:
    """Every family (an agent as the user gave it) at every point (a combination of the swept values)."""

    families: Sequence[str]
    swept: Mapping[str, Sequence[Any]]
    agents: Sequence[Agent]
    """One for each setting: family by family, and within a family point by point."""
    notes: tuple[str, ...] = ()

    @property
    def n_points(self) -> int:
        return len(self.agents) // len(self.families)

    @cached_property
    def labels(self) -> list[str]:
        """A different name for each setting."""
        return self.labels_without(None)

    def labels_without(self, left_out: str | None) -> list[str]:
        """A name for each family at each combination of the other swept settings."""
        kept = {name: values for name, values in self.swept.items() if name != left_out}
        words = ([f"{name}={spelled(value)}" for value in values] for name, values in kept.items())
        return _numbered([", ".join(parts) for parts in product(self.families, *words)])

    def index(self, setting: int | str) -> int:
        """The number of a setting, from its label or its place in the table."""
        if isinstance(setting, str) and setting in self.labels:
            return self.labels.index(setting)
        if isinstance(setting, int | np.integer) and -len(self.agents) <= setting < len(self.agents):
            return int(setting) % len(self.agents)
        raise InputError(
            f"there is no setting {setting!r}; give a label such as {self.labels[0]!r}, "
            f"or a row of the table from 0 to {len(self.agents) - 1}."
        )

    def only(self, chosen: Sequence[int]) -> "Sweep":
        return Sweep([self.labels[index] for index in chosen], {}, [self.agents[index] for index in chosen])


def sweep_of(agents: Any, settings: Mapping[str, Any]) -> Sweep:
    """`agents` is None for all methods, or an agent, a list or a dict. A list of values is swept."""
    bases = _bases(agents)
    check_setting_names(settings, dict.fromkeys(kind for kind, _ in bases))
    lists = {name: _values(name, value) for name, value in settings.items()}
    swept = {name: values for name, values in lists.items() if len(values) > 1}
    common = {name: values[0] for name, values in lists.items() if name not in swept}
    size = len(bases) * math.prod(map(len, swept.values()))
    if size > MAX_SETTINGS:
        raise InputError(f"this sweep has {size:,} settings; give at most {MAX_SETTINGS:,}.")

    families, refusals = [], []
    for kind, own in bases:
        try:
            families.append(_family(kind, own | common, swept))
        except InputError as refusal:
            if agents is not None:
                raise
            refusals.append((kind, refusal))
    if not families:
        raise refusals[0][1]
    names = list(map(str, agents)) if isinstance(agents, Mapping) else _names(families, swept)
    notes = tuple(f"{kind.title} is left out: {refusal}" for kind, refusal in refusals)
    return Sweep(names, swept, list(chain(*families)), notes)


def spelled(value: Any) -> str:
    """A setting's value, short enough for a label."""
    if isinstance(value, np.ndarray):
        return "table"
    if isinstance(value, FunctionType):
        return f"{value.__name__.strip('<>')}({', '.join(value.__code__.co_varnames[:1])})"
    return f"{value:.10g}" if isinstance(value, Real) and not isinstance(value, bool) else str(value)


def cell(value: Any) -> Any:
    """A setting's value for a table: numbers stay numbers."""
    return spelled(value) if isinstance(value, _SPELLED_OUT) else value


@cache
def _settings_of(kind: type[Agent]) -> dict[str, None]:
    return dict.fromkeys(field.name for field in fields(kind))


def _family(kind: type[Agent], common: dict[str, Any], swept: Mapping[str, Sequence[Any]]) -> list[Agent]:
    """A method that lacks another's own setting is the same at each value of it, as a baseline should be."""
    known = _settings_of(kind)
    common = {name: value for name, value in common.items() if name in known and name not in swept}
    taken = [name in known for name in swept]
    points = (dict(compress(zip(swept, values, strict=True), taken)) for values in product(*swept.values()))
    first = agent_with(kind, common | next(points))  # which also checks that no setting is missing
    return [first, *(kind(**common, **point) for point in points)]


def _bases(agents: Any) -> list[tuple[type[Agent], dict[str, Any]]]:
    """Each method with its given settings. A class may be no agent until the swept ones are added."""
    if agents is None:
        agents = CLASSIC
    if isinstance(agents, Mapping):
        agents = agents.values()
    elif isinstance(agents, str) or not isinstance(agents, Iterable):
        agents = [agents]
    bases = [_base(agent) for agent in islice(agents, MAX_SETTINGS + 1)]
    if not bases:
        raise InputError("agents is empty; give at least one, or leave it out to compare the three methods.")
    return bases


def _base(agent: Any) -> tuple[type[Agent], dict[str, Any]]:
    if isinstance(agent, Agent):
        return type(agent), agent.settings() | {"compiled": agent.compiled}
    return method_class(agent), {}


def _values(name: str, given: Any) -> list[Any]:
    if isinstance(given, str) or not isinstance(given, Iterable) or getattr(given, "ndim", 1) == 0:
        return [given]
    values = list(islice(given, MAX_SETTINGS + 1))
    if not values:
        raise InputError(f"{name} is an empty list; give at least one value.")
    # A table of initial values, or a pair of bounds for each dimension, is one value, not many.
    if name in ("initial_q", "features", "target_policy", "bounds") and any(map(_is_row_of_numbers, values)):
        return [given]
    return [value.item() if isinstance(value, np.generic) else value for value in values]


def _is_row_of_numbers(value: Any) -> bool:
    return isinstance(value, list | tuple | np.ndarray) and all(isinstance(part, Real) for part in value)


def _names(families: Sequence[Sequence[Agent]], swept: Mapping[str, Any]) -> list[str]:
    """Each family's method, followed by whatever tells it from others of the same name."""
    agents = [family[0] for family in families]
    if swept:
        agents = [_without(agent, swept) for agent in agents]
    namesakes = defaultdict(list)
    for agent in agents:
        namesakes[agent.name].append(agent)
    differing = {title: _differing(group) for title, group in namesakes.items()}
    labels = []
    for agent in agents:
        values = {name: getattr(agent, name, None) for name in differing[agent.name]}
        words = [f"{name}={spelled(value)}" for name, value in values.items() if value is not None]
        labels.append(", ".join([agent.name, *words]))
    return _numbered(labels)


def _differing(agents: Sequence[Agent]) -> list[str]:
    names = _settings_of(type(agents[0]))
    return [name for name in names if len({_key(getattr(agent, name, None)) for agent in agents}) > 1]


def _without(agent: Agent, swept: Mapping[str, Any]) -> Agent:
    """With the swept settings that all agents have at their defaults."""
    return replace(agent, **{name: getattr(Agent, name) for name in swept if hasattr(Agent, name)})


def _key(value: Any) -> Any:
    return value.tobytes() if isinstance(value, np.ndarray) else value


def _numbered(labels: list[str]) -> list[str]:
    seen = Counter[str]()
    for place, label in enumerate(labels):
        seen[label] += 1
        if seen[label] > 1:
            labels[place] = f"{label} ({seen[label]})"
    return labels
