"""Agents: frozen settings, and the functions of a method. They hold no table."""

import inspect
import pickle
import sys
from collections.abc import Callable, Sequence
from dataclasses import MISSING, dataclass, field, fields, replace
from typing import Any, ClassVar, Self, dataclass_transform

import numpy as np

from tdlab.agents.convergence_conditions import Convergence, check_schedules
from tdlab.agents.features.feature_maps import FeatureFunction
from tdlab.agents.method_checks import CLASS_FACTS, HOOKS, check_member
from tdlab.agents.method_outline import Source, is_built_in, read_method
from tdlab.agents.method_state import State
from tdlab.agents.methods.average_reward import AverageReward
from tdlab.agents.methods.double import Double
from tdlab.agents.methods.n_step import NStep
from tdlab.agents.methods.one_step import OneStep
from tdlab.agents.methods.rule import Rule
from tdlab.agents.methods.sarsa_lambda import SarsaLambda
from tdlab.agents.methods.true_online import TrueOnline
from tdlab.agents.methods.upper_confidence import UpperConfidence
from tdlab.agents.schedules import Function, Linear, as_schedule, counts_visits
from tdlab.agents.setting_checks import (
    OWN_SETTINGS,
    SETTING_CHECKS,
    check_setting_names,
)
from tdlab.agents.setting_conflicts import refuse_conflicts
from tdlab.errors import InputError
from tdlab.jit.compiler import JIT_DISABLED
from tdlab.kernels import run_state
from tdlab.support.arrays import Floats
from tdlab.support.caching import cache

TRACES = {
    "replacing": run_state.REPLACING,
    "accumulating": run_state.ACCUMULATING,
    "clearing": run_state.CLEARING,
    "true-online": run_state.DUTCH,
}

_LIMITS = "optimal", "on-policy", "target", "policy", None

Rate = Any
"""A float, a `Schedule` or None, once checked."""
TargetPolicy = Any
"""A float, a table or None, once checked."""
Memory = Any
"""A length, or "auto" until pilots have chosen one."""


class _LeftOut(float):
    """0, where the user gave nothing. A 0 that was given is not tuned."""


class _Usual(str):
    """A default that gives way where it cannot serve."""


LEFT_OUT, _REPLACING = _LeftOut(), _Usual("replacing")


@dataclass_transform(frozen_default=True, kw_only_default=True)
@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Agent(Rule):
    """The settings that all methods share. Subclass it, or a built-in method, to write your own.

    A rate is a number, a schedule, a schedule's short spelling or a function. With neither α nor ε given,
    `train` tunes them, and λ, `initial_q` and `bounds` too where those are left out.
    """

    method: ClassVar[str]
    """The name on the command line."""
    title: ClassVar[str]
    converges_to: ClassVar[str | None] = None
    """Q of the "optimal" policy, or of the best that explores as the agent does ("on-policy"), or of
    the "target" policy. With "policy", `q` holds the preferences of a softmax policy, which is scored."""

    alpha: Rate = None
    """The step size."""
    epsilon: Rate = None
    """The probability of a uniformly random legal action."""
    temperature: Rate = None
    """Explore by softmax instead."""
    ucb: float = 0.0
    """Explore by upper confidence bounds of this width. ε is then 0 unless it is given."""
    target_policy: TargetPolicy = None
    """π, if it is not the behaviour: ε-greedy on Q with this ε, or fixed, as a `Policy` or a table."""
    gamma: float | None = None
    """The discount that the agent learns with. By default, and in all scores, it is the problem's."""
    lam: float = LEFT_OUT
    trace: str = _REPLACING
    """Or "accumulating", which is the default with `features`, or "clearing" or "true-online"."""
    n_step: int = 1
    double: bool = False
    memory: Memory = 1
    """How many of the latest observations make a row of Q. With "auto", pilots choose the kind of memory."""
    remember_actions: bool = False
    """Remember with each observation the action that led to it."""
    memory_bits: int = 0
    """How many bits the agent sets with each action, and sees with the next observation."""
    initial_q: float | Floats = LEFT_OUT
    """A number, or a (rows, actions) table. With `features`, a table is of (features, actions) weights."""
    features: Any = None
    """Make Q linear in these: a (states, features) matrix, a function of the observation, or `Fourier`."""
    tilings: int | None = None
    """For continuous observations: how many grids of tiles overlap (8)."""
    tiles: int | None = None
    """For continuous observations: the tiles along each dimension (8, and fewer beyond four dimensions)."""
    bounds: float | Sequence[tuple[float, float] | None] | None = None
    """For continuous observations: where unbounded dimensions are clipped (3), or (low, high) for each."""
    choose_after_update: bool = False
    """Choose the next action from the updated table, as the book's Q-learning does."""
    backoff: bool = False
    """Make Q the sum of a table for each suffix of the history."""
    average_reward: bool = False
    """Learn differential values and the reward per step, with no discount, where play never ends."""
    gain_rate: float = 0.1
    """The estimate of the reward per step has this many times α as its step size."""
    compiled: bool = field(default=True, compare=False)
    """False runs the same method in plain Python, for a debugger. It is no part of what the agent is."""

    def __init_subclass__(cls) -> None:
        """Annotated attributes become settings."""
        own, place = vars(cls), cls.__mro__.index(Agent)
        classes = cls.__mro__[:place]
        for late in cls.__mro__[place + 1 :]:
            if late is not Rule and not HOOKS.keys().isdisjoint(vars(late)):
                raise InputError(f"{cls.__name__} would pass over {late.__name__}; list that base first.")
        annotations: dict[str, Any] = {}
        for one in reversed(classes):  # a mixin is no dataclass, so its settings are gathered here
            annotations |= inspect.get_annotations(one)
            known = cls.__dataclass_fields__.items()
            annotations |= {name: setting.type for name, setting in known if name in vars(one)}
            for name, member in () if is_built_in(one) else vars(one).items():
                if name != "__init__" or "__dataclass_fields__" not in vars(one):
                    check_member(one, name, member, Agent)
        cls.__annotations__ = {
            name: kind
            for name, kind in annotations.items()
            if name not in CLASS_FACTS and not isinstance(getattr(cls, name, None), State)
        }
        if cls.__annotations__:
            dataclass(frozen=True, kw_only=True, eq=False, repr=False)(cls)
        cls.method, cls.title = own.get("method", cls.__name__), own.get("title", cls.__name__)
        nearest = next((one for one in classes if vars(one).keys() & {*HOOKS, "converges_to"}), Agent)
        if "converges_to" not in vars(nearest):  # what a parent converges to says nothing of other functions
            cls.converges_to = None
        if cls.converges_to not in _LIMITS:
            raise InputError(f"converges_to is {cls.converges_to!r}; give one of {_LIMITS}.")

    def __new__(cls, /, **settings: Any) -> Self:
        if not settings.keys() <= cls.__dataclass_fields__.keys():
            check_setting_names(settings, [cls])
        return super().__new__(cls)

    def __post_init__(self) -> None:
        # Checking only what was given, and not the defaults too, halves the time to set up a large sweep.
        given, usual = vars(self), vars(Agent)
        checked = {
            name: check(name, value)
            for name, check in SETTING_CHECKS.items()
            if (value := given[name]) is not usual[name]
        }
        checked["compiled"] = checked.get("compiled", True) and not JIT_DISABLED
        for name in ("lam", "initial_q"):
            if type(getattr(self, name)) is _LeftOut:
                checked[name] = LEFT_OUT
        for name, check in _own_settings(type(self)).items():
            checked[name] = check(name, getattr(self, name))
        if type(self.trace) is _Usual and self.features is not None:
            checked["trace"] = "accumulating"
        vars(self).update(checked)
        if not isinstance(self.trace, str) or self.trace not in TRACES:
            raise InputError(f"trace is {self.trace!r}; give one of {', '.join(TRACES)}.")
        refuse_conflicts(self, Agent)
        self.check_settings()

    def check_settings(self) -> None:
        """A method can raise InputError here for settings that it does not work with."""

    def source(self) -> Source:
        """The method's functions, among them the built-in update that the settings choose."""
        update: type[Rule] = NStep if self.n_step > 1 else OneStep
        if self.lam:
            update = TrueOnline if self.trace == "true-online" else SarsaLambda
        parts = update, *[Double] * self.double, *[AverageReward] * self.average_reward
        parts += (UpperConfidence,) * bool(self.ucb)
        return read_method(type(self), parts, Agent)

    @property
    def learns_policy(self) -> bool:
        return self.converges_to == "policy"

    @property
    def updates_per_step(self) -> int:
        """A default budget is shorter by this factor."""
        return 1

    @property
    def own_gamma(self) -> float | None:
        """The discount that it learns with, unless that is the problem's."""
        return 1.0 if self.average_reward else self.gamma

    @property
    def has_code(self) -> bool:
        """False for a saved agent whose class or schedule was the user's, until that is given again."""
        return bool(self.source().functions) and all(one.function for one in self.function_settings)

    @property
    def function_settings(self) -> list[Function | FeatureFunction]:
        """The settings that are plain functions."""
        given = self.alpha, self.exploration, self.features
        return [one for one in given if isinstance(one, Function | FeatureFunction)]

    def require_code(self) -> None:
        if not self.has_code:
            raise InputError(
                f"a saved file holds no code, and this needs that of {self!r}; give it again as agent= "
                "(on the command line, --method file.py:Name or --features file.py:name)."
            )

    def code_digest(self) -> str:
        """Changes with the method's own functions, and with what they read. Empty if it has none."""
        outline, functions, _ = self.source()
        if not outline.own_code:
            return ""
        from tdlab.jit.user_digest import digest

        own = [(name, one) for name, chain in functions.items() for one in chain if not is_built_in(one)]
        return digest(sorted(own), repr(outline.state))

    def fingerprint(self) -> str:
        """The method's name, with the digests of any code of the user's that takes part."""
        digests = (one.digest for one in self.function_settings)
        return ":".join(filter(None, [self.method, self.code_digest(), *digests]))

    @property
    def counts_visits(self) -> bool:
        return counts_visits(self.alpha) or counts_visits(self.exploration)

    @property
    def remembers(self) -> bool:
        return self.memory != 1 or self.remember_actions or self.memory_bits > 0

    @property
    def exploration(self) -> Rate:
        """The temperature if there is one, otherwise ε."""
        return self.epsilon if self.temperature is None else self.temperature

    @property
    def left_out(self) -> tuple[str, ...]:
        """The numbers that pilots are to choose. Where a rate is given, only memory="auto" asks for any."""
        if self.learns_policy:
            return ("alpha",) * (self.alpha is None)
        tuned = self.alpha is None and self.exploration is None
        names = ("lam", "initial_q") if tuned else ("lam",) if self.memory == "auto" else ()
        rates = ("alpha",) if self.ucb else ("alpha", "epsilon")
        return rates * tuned + tuple(n for n in names if type(getattr(self, n)) is _LeftOut)

    @property
    def needs_tuning(self) -> bool:
        explores_unaided = self.exploration is None or self.learns_policy
        return (self.alpha is None and explores_unaided) or self.memory == "auto"

    def settings(self) -> dict[str, Any]:
        """A method's own, and the others that differ from the defaults. They make an equal agent again."""
        zeros = ("lam", "initial_q") if self.needs_tuning else ()
        given = {
            name: value
            for name, default in _defaults(type(self))
            if (value := getattr(self, name)) is not default
            and (
                isinstance(value, np.ndarray) or value != default or (name in zeros and type(value) is float)
            )
        }
        return given if self.features is None else given | {"trace": self.trace}

    def with_defaults(
        self, alpha: Rate, epsilon: Rate, episodes: int | None = None, steps: int | None = None
    ) -> Self:
        """The agent with these rates for those left out, and its schedules stretched over the budget."""
        changes: dict[str, Any] = {}
        exploration = "epsilon" if self.temperature is None else "temperature"
        for name, default in (("alpha", alpha), (exploration, 0.0 if self.ucb else epsilon)):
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
        return check_schedules(
            as_schedule(agent.alpha), as_schedule(agent.exploration), self.temperature is not None
        )

    @property
    def name(self) -> str:
        """The method in full, such as "SARSA(0.9)" or "3-step Expected SARSA"."""
        words = [
            f"{self.n_step}-step" if self.n_step > 1 and self.source().outline.builds_on_td else "",
            "double" if self.double else "",
            "differential" if self.average_reward else "",
            "true online" if self.trace == "true-online" and self.lam else "",
            f"{self.title}({self.lam:g})" if self.lam else self.title,
            "with UCB" if self.ucb else "",
        ]
        return " ".join(filter(None, words))

    def __repr__(self) -> str:
        shown = (
            f"{name}=<table {value.shape}>" if isinstance(value, np.ndarray) else f"{name}={value!r}"
            for name, value in self.settings().items()
        )
        return f"{type(self).__name__}({', '.join(shown)})"

    def _identity(self) -> tuple[Any, ...]:
        settings = self.settings().items()
        return self.method, *(
            (k, (v.shape, v.tobytes()) if isinstance(v, np.ndarray) else v) for k, v in settings
        )

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Agent) or self._identity() != other._identity():
            return False
        return type(self) is type(other) or self.fingerprint() == other.fingerprint()

    def __hash__(self) -> int:
        return hash(self._identity())

    def __reduce_ex__(self, protocol: Any) -> Any:
        """Another process cannot import code from a script or a notebook, so that code travels along."""
        functions = [one.function for one in self.function_settings]
        if is_built_in(type(self)) and self.has_code and not functions:
            return super().__reduce_ex__(protocol)
        import cloudpickle

        for code in (*type(self).__mro__, *filter(None, functions)):
            if code.__module__.startswith("tdlab_user_"):  # from file.py:Name
                cloudpickle.register_pickle_by_value(sys.modules[code.__module__])
        return _unpickled, (cloudpickle.dumps((type(self), vars(self))),)


SETTINGS = tuple(one.name for one in fields(Agent))
"""The names of those that all methods have."""


def _unpickled(data: bytes) -> Agent:
    kind, settings = pickle.loads(data)
    agent: Agent = object.__new__(kind)
    vars(agent).update(settings)
    return agent


@cache
def _defaults(kind: type[Agent]) -> list[tuple[str, Any]]:
    """MISSING where the class has a default of its own, which must not go without saying."""
    usual = {one.name: one.default for one in fields(Agent)}
    return [
        (one.name, one.default if one.default is usual.get(one.name, MISSING) else MISSING)
        for one in fields(kind)
        if one.compare
    ]


@cache
def _own_settings(kind: type[Agent]) -> dict[str, Callable[[str, Any], Any]]:
    """Each with its check."""
    own: dict[str, Any] = {
        one.name: getattr(one.type, "__name__", one.type) for one in fields(kind) if one.name not in SETTINGS
    }
    for name, annotation in own.items():
        if annotation not in OWN_SETTINGS:
            raise InputError(
                f"{kind.__name__}.{name} is of type {annotation}; a setting is a float, an int or a bool."
            )
        if hasattr(Agent, name) or name == "rng":
            raise InputError(f"{kind.__name__} has a setting {name}, a name that all agents use; rename it.")
    return {name: OWN_SETTINGS[annotation] for name, annotation in own.items()}
