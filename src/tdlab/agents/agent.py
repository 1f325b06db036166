"""Agents: frozen settings, and the functions of a method. They hold no table."""

import inspect
import pickle
import sys
from collections.abc import Callable, Sequence
from dataclasses import MISSING, dataclass, field, fields, replace
from typing import Any, ClassVar, Self, dataclass_transform

import numpy as np

from tdlab.agents.convergence_conditions import Convergence, check_schedules
from tdlab.agents.features.feature_maps import FeatureFunction, check_features
from tdlab.agents.method_outline import HOOKS, Source, is_built_in, read_method
from tdlab.agents.method_state import State
from tdlab.agents.methods.average_reward import AverageReward
from tdlab.agents.methods.double import Double
from tdlab.agents.methods.n_step import NStep
from tdlab.agents.methods.one_step import OneStep
from tdlab.agents.methods.rule import Rule
from tdlab.agents.methods.sarsa_lambda import SarsaLambda
from tdlab.agents.methods.true_online import TrueOnline
from tdlab.agents.methods.upper_confidence import UpperConfidence
from tdlab.agents.schedules import ByVisits, Function, Linear, as_schedule, counts_visits
from tdlab.agents.setting_checks import (
    LARGEST,
    LARGEST_ALPHA,
    OWN_SETTINGS,
    check_bounds,
    check_initial_q,
    check_memory,
    check_rate,
    check_target_policy,
)
from tdlab.errors import InputError, check_count, check_flag, check_number
from tdlab.jit.compiler import JIT_DISABLED
from tdlab.kernels import run_state
from tdlab.support.arrays import Floats
from tdlab.support.caching import cache
from tdlab.support.paired_labels import MAX_BITS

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
    """The chance of a uniformly random legal action."""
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
        own = vars(cls)
        annotations = inspect.get_annotations(cls)
        annotations |= {name: one.type for name, one in cls.__dataclass_fields__.items() if name in own}
        cls.__annotations__ = {
            name: kind
            for name, kind in annotations.items()
            if name not in _CLASS_FACTS and not isinstance(own.get(name), State)
        }
        if "__init__" in own:
            raise InputError(
                f"{cls.__name__} has an __init__; declare its settings in the class instead, as in "
                "`sigma: float = 0.5`, and what changes as in `count = tdlab.Number()`."
            )
        if cls.__annotations__:
            dataclass(frozen=True, kw_only=True, eq=False, repr=False)(cls)
        cls.method, cls.title = own.get("method", cls.__name__), own.get("title", cls.__name__)
        if not HOOKS.keys().isdisjoint(own):
            cls.converges_to = own.get("converges_to")
        if cls.converges_to not in _LIMITS:
            raise InputError(f"converges_to is {cls.converges_to!r}; give one of {_LIMITS}.")

    def __post_init__(self) -> None:
        checked: dict[str, Any] = {
            "alpha": check_rate("alpha", self.alpha, LARGEST_ALPHA),
            "epsilon": check_rate("epsilon", self.epsilon, 1),
            "temperature": check_rate("temperature", self.temperature, LARGEST),
            "gamma": None if self.gamma is None else check_number("gamma", self.gamma, 0, 1),
            "ucb": check_number("ucb", self.ucb, 0, LARGEST),
            "target_policy": check_target_policy(self.target_policy),
            "lam": check_number("lam", self.lam, 0, 1),
            "n_step": check_count("n_step", self.n_step, high=100_000),
            "memory": check_memory(self.memory),
            "memory_bits": check_count("memory_bits", self.memory_bits, 0, MAX_BITS),
            "initial_q": check_initial_q(self.initial_q),
            "features": check_features(self.features),
            "tilings": None if self.tilings is None else check_count("tilings", self.tilings, high=1024),
            "tiles": None if self.tiles is None else check_count("tiles", self.tiles, high=10**6),
            "bounds": check_bounds(self.bounds),
            "gain_rate": check_number("gain_rate", self.gain_rate, 0, LARGEST),
            "compiled": check_flag("compiled", self.compiled) and not JIT_DISABLED,
        }
        for name in ("double", "remember_actions", "choose_after_update", "backoff", "average_reward"):
            if not isinstance(flag := getattr(self, name), bool):
                checked[name] = check_flag(name, flag)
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
        self._refuse_unsupported()
        self.check_settings()

    def check_settings(self) -> None:
        """A method can raise InputError here for settings that it does not work with."""

    def _refuse_unsupported(self) -> None:
        outline, functions = self.source()
        if self.learns_policy and (self.epsilon is not None or self.temperature is None or self.ucb):
            raise InputError(f"{self.title} explores by its own softmax policy; leave out epsilon and ucb.")
        if self.ucb and "ucb" not in outline.settings:
            raise InputError(f"{self.title} has a preference of its own; leave out ucb.")
        expects = self.method == "expected-sarsa" and not self.lam and self.n_step == 1
        if self.target_policy is not None and not (
            expects or outline.own_code or self.converges_to == "target"
        ):
            raise InputError(
                f"{self.name} does not correct for a target_policy; use one-step ExpectedSarsa, "
                "TreeBackup, Retrace, QSigma or ImportanceSampling."
            )
        if self.converges_to == "target" and self.n_step > 1 and outline.builds_on_td:
            raise InputError(f"{self.title} works through traces; leave out n_step, and use lam.")
        if self.epsilon is not None and self.temperature is not None:
            raise InputError("epsilon and temperature are two ways to explore; give only one.")
        for name in () if outline.builds_on_td else ("lam", "n_step", "double", "average_reward"):
            if getattr(self, name) != getattr(Agent, name) and name not in outline.settings:
                raise InputError(
                    f"{self.title} has an update of its own, which does not use {name}; leave {name} out, "
                    "or call self.td_update(q, step) for the built-in update."
                )
        if self.lam and self.n_step > 1:
            raise InputError("n-step learning does not combine with λ > 0; set n_step=1 or lam=0.")
        if self.lam and self.double:
            raise InputError("double learning does not combine with λ > 0; leave out double, or set lam=0.")
        if self.average_reward and self.n_step > 1:
            raise InputError("average_reward does not combine with n-step learning; use lam.")
        if self.average_reward and self.gamma not in (None, 1):
            raise InputError("average_reward learns with no discount; leave out gamma.")
        if self.trace == "true-online":
            if any(one.__qualname__ != "Sarsa.bootstrap" for one in functions.get("bootstrap", ())):
                raise InputError(f"true online traces are for SARSA, not {self.title}; choose another trace.")
            if self.counts_visits:
                raise InputError(
                    "visit-count schedules do not combine with true online traces; schedule by time."
                )
        if outline.traced and counts_visits(self.alpha) and not isinstance(self.alpha, ByVisits):
            raise InputError("alpha as a function of visits does not combine with traces; use ByVisits.")
        if (self.backoff or self.features is not None) and counts_visits(self.alpha):
            raise InputError(
                "a visit-count alpha does not combine with backoff or features; schedule it by time."
            )
        if self.backoff and self.features is not None:
            raise InputError("backoff is a choice of features itself; leave out one of the two.")
        if self.choose_after_update and outline.needs_next_action:
            raise InputError(
                f"{self.name} learns from A′, so must choose it first; leave out choose_after_update."
            )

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
        outline, functions = self.source()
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
        given = ((name, getattr(self, name), default) for name, default in _defaults(type(self)))
        zeros = ("lam", "initial_q") if self.needs_tuning else ()
        kept = () if self.features is None else ("trace",)
        return {
            name: value
            for name, value, default in given
            if isinstance(value, np.ndarray)
            or name in kept
            or value != default
            or (name in zeros and type(value) is float)
        }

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


_CLASS_FACTS = "method", "title", "converges_to"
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
