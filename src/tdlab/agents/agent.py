"""Agents: frozen settings. They hold no table."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np

from tdlab.agents.convergence_conditions import Convergence, judge_schedules
from tdlab.agents.schedules import ByVisits, Constant, Linear, Schedule, as_schedule, parse_schedule
from tdlab.errors import InputError, check_count, check_flag, check_number
from tdlab.kernels import state
from tdlab.support.arrays import Floats

TRACES = {
    "replacing": state.REPLACING,
    "accumulating": state.ACCUMULATING,
    "clearing": state.CLEARING,
    "true-online": state.TRUE_ONLINE,
}
LARGEST = 1e100

Rate = float | Schedule | None


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Agent:
    """The settings that `Sarsa`, `ExpectedSarsa` and `QLearning` share.

    A rate is a number, a schedule, or a schedule's short spelling. Left out, α and ε fall to 0 over the
    budget.
    """

    method: ClassVar[str]
    """The name on the command line."""
    title: ClassVar[str]
    rule: ClassVar[int]

    alpha: Rate = None
    """The step size."""
    epsilon: Rate = None
    """The chance of a uniformly random legal action."""
    temperature: Rate = None
    """Explore by softmax instead."""
    gamma: float | None = None
    """The discount that the agent learns with. By default, and in all scores, it is the problem's."""
    lam: float = 0.0
    trace: str = "replacing"
    """Or "accumulating", "clearing" or "true-online"."""
    n_step: int = 1
    double: bool = False
    memory: int = 1
    """How many of the latest observations make a row of Q."""
    remember_actions: bool = False
    """Remember with each observation the action that led to it."""
    initial_q: float | Floats = 0.0
    """A number, or a (rows, actions) table."""
    tilings: int | None = None
    """For continuous observations: how many grids of tiles overlap (8)."""
    tiles: int | None = None
    """For continuous observations: the tiles along each dimension (8, and fewer beyond four dimensions)."""
    bounds: float | Sequence[tuple[float, float] | None] | None = None
    """For continuous observations: where unbounded dimensions are clipped (3), or (low, high) for each."""

    def __post_init__(self) -> None:
        if type(self) is Agent:
            raise InputError("Agent names no method; use Sarsa, ExpectedSarsa or QLearning.")
        checked: dict[str, Any] = {
            "alpha": _rate("alpha", self.alpha, 1),
            "epsilon": _rate("epsilon", self.epsilon, 1),
            "temperature": _rate("temperature", self.temperature, LARGEST),
            "gamma": None if self.gamma is None else check_number("gamma", self.gamma, 0, 1),
            "lam": check_number("lam", self.lam, 0, 1),
            "n_step": check_count("n_step", self.n_step, high=100_000),
            "double": check_flag("double", self.double),
            "memory": check_count("memory", self.memory),
            "remember_actions": check_flag("remember_actions", self.remember_actions),
            "initial_q": _initial_q(self.initial_q),
            "tilings": None if self.tilings is None else check_count("tilings", self.tilings, high=1024),
            "tiles": None if self.tiles is None else check_count("tiles", self.tiles, high=10**6),
            "bounds": _bounds(self.bounds),
        }
        vars(self).update(checked)
        if not isinstance(self.trace, str) or self.trace not in TRACES:
            raise InputError(f"trace is {self.trace!r}; give one of {', '.join(TRACES)}.")
        self._refuse_unsupported()

    def _refuse_unsupported(self) -> None:
        if self.epsilon is not None and self.temperature is not None:
            raise InputError("epsilon and temperature are two ways to explore; give only one.")
        if self.lam and self.n_step > 1:
            raise InputError("n-step learning does not combine with λ > 0; set n_step=1 or lam=0.")
        if self.lam and self.double:
            raise InputError("double learning does not combine with λ > 0; leave out double, or set lam=0.")
        if self.n_step > 1 and self.rule == state.Q_LEARNING:
            raise InputError("n-step Q-learning is not supported; use Sarsa or ExpectedSarsa, or use lam.")
        if self.trace == "true-online" and self.rule != state.SARSA:
            raise InputError(f"true online traces are for SARSA, not {self.title}; choose another trace.")
        if self.trace == "true-online" and self.counts_visits:
            raise InputError(
                "visit-count schedules do not combine with true online traces; schedule by time."
            )

    @property
    def counts_visits(self) -> bool:
        return isinstance(self.alpha, ByVisits) or isinstance(self.exploration, ByVisits)

    @property
    def remembers(self) -> bool:
        return self.memory > 1 or self.remember_actions

    @property
    def exploration(self) -> Rate:
        """The temperature if there is one, otherwise ε."""
        return self.epsilon if self.temperature is None else self.temperature

    def settings(self) -> dict[str, Any]:
        """The settings that differ from the defaults. `type(agent)(**agent.settings())` equals `agent`."""
        given = ((name, getattr(self, name), default) for name, default in _DEFAULTS)
        return {
            name: value for name, value, default in given if isinstance(value, np.ndarray) or value != default
        }

    def with_defaults(
        self, alpha: Rate, epsilon: Rate, episodes: int | None = None, steps: int | None = None
    ) -> Self:
        """The agent with these rates for those left out, and its schedules stretched over the budget."""
        changes: dict[str, Any] = {}
        exploration = "epsilon" if self.temperature is None else "temperature"
        for name, default in (("alpha", alpha), (exploration, epsilon)):
            given = getattr(self, name)
            rate = default if given is None else given
            rate = rate.over(episodes, steps) if isinstance(rate, Linear) else rate
            if rate is not given:
                changes[name] = rate
        return replace(self, **changes) if changes else self

    def convergence(self) -> Convergence:
        """Whether the schedules meet each condition for convergence, violate it or do not guarantee it."""
        agent = self.with_defaults(Linear(1), Linear(1), steps=1)
        assert agent.alpha is not None
        assert agent.exploration is not None
        return judge_schedules(
            as_schedule(agent.alpha), as_schedule(agent.exploration), self.temperature is not None
        )

    @property
    def name(self) -> str:
        """The method in full, such as "SARSA(0.9)" or "3-step Expected SARSA"."""
        words = [
            f"{self.n_step}-step" if self.n_step > 1 else "",
            "double" if self.double else "",
            "true online" if self.trace == "true-online" and self.lam else "",
            f"{self.title}({self.lam:g})" if self.lam else self.title,
        ]
        return " ".join(filter(None, words))

    def __repr__(self) -> str:
        shown = (
            f"{name}=<table {value.shape}>" if isinstance(value, np.ndarray) else f"{name}={value!r}"
            for name, value in self.settings().items()
        )
        return f"{type(self).__name__}({', '.join(shown)})"

    def _identity(self) -> tuple[Any, ...]:
        settings = self.settings()
        if isinstance(self.initial_q, np.ndarray):
            settings["initial_q"] = self.initial_q.shape, self.initial_q.tobytes()
        return self.method, *settings.items()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Agent) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())


_DEFAULTS = [(field.name, field.default) for field in fields(Agent)]


class Sarsa(Agent):
    """Q(S, A) ← Q(S, A) + α·[R + γ·Q(S′, A′) − Q(S, A)]"""

    method, title, rule = "sarsa", "SARSA", state.SARSA


class ExpectedSarsa(Agent):
    """Q(S, A) ← Q(S, A) + α·[R + γ·Σₐ π(a|S′) Q(S′, a) − Q(S, A)]"""

    method, title, rule = "expected-sarsa", "Expected SARSA", state.EXPECTED_SARSA


class QLearning(Agent):
    """Q(S, A) ← Q(S, A) + α·[R + γ·maxₐ Q(S′, a) − Q(S, A)]"""

    method, title, rule = "q-learning", "Q-learning", state.Q_LEARNING


METHODS: dict[str, type[Agent]] = {kind.method: kind for kind in (Sarsa, ExpectedSarsa, QLearning)}


def as_agent(agent: object) -> Agent:
    """An agent from itself, its class or its method's name."""
    if isinstance(agent, str):
        agent = METHODS.get(agent.strip().lower().replace("_", "-").replace(" ", "-"), agent)
    if isinstance(agent, type) and issubclass(agent, Agent):
        agent = agent()
    if not isinstance(agent, Agent):
        raise InputError(
            f"{agent!r} is not an agent; give one such as Sarsa(), or one of {', '.join(METHODS)}."
        )
    return agent


def _rate(name: str, rate: object, high: float) -> Rate:
    if isinstance(rate, str):
        try:
            rate = parse_schedule(rate)
        except InputError as error:
            raise InputError(f"{name}: {error}") from None
    if isinstance(rate, Constant):
        rate = rate.value
    if not isinstance(rate, Schedule):
        return None if rate is None else check_number(name, rate, 0, high)
    for part in ("start", "end"):
        check_number(f"{name}'s {part}", getattr(rate, part, 0), 0, high)
    return rate


def _initial_q(value: Any) -> float | Floats:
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


def _bounds(bounds: Any) -> float | tuple[tuple[float, float] | None, ...] | None:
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
