"""How α, ε or the temperature changes as learning goes on. t counts steps or episodes, whichever is named."""

import inspect
import math
import re
from dataclasses import KW_ONLY, dataclass, replace
from types import FunctionType
from typing import Any, ClassVar, NamedTuple, Self

from tdlab.errors import InputError, check_number
from tdlab.kernels import run_state
from tdlab.kernels.schedule_values import scheduled

SPELLINGS = (
    "a number, linear:0.2:0 (over the budget), linear:0.2:0:2e6steps, exp:1:0.99:1episodes, "
    "inverse:1:100episodes, 1/n^0.8 or 100/n"
)


class Numbers(NamedTuple):
    """A schedule as the kernels read it."""

    start: float
    end: float
    rate: float
    kind: int
    by_episodes: bool = False


class Schedule:
    """Call a schedule with a time to get its value. `str` gives its spelling on the command line."""

    def numbers(self) -> Numbers:
        raise NotImplementedError

    def __call__(self, time: float) -> float:
        numbers = self.numbers()
        return scheduled(numbers.kind, numbers, time)


def _short(number: float) -> str:
    return repr(float(number)).removesuffix(".0")


class _Timed(Schedule):
    steps: float | None
    episodes: float | None

    def _check_span(self, required: bool = True) -> None:
        given = [name for name in ("steps", "episodes") if getattr(self, name) is not None]
        if len(given) > 1 or (required and not given):
            raise InputError(
                f"{type(self).__name__} needs to know what t counts; give either steps= or episodes=."
            )
        for name in given:
            check_number(name, getattr(self, name), 1e-9)

    @property
    def _span(self) -> float:
        span = self.steps or self.episodes
        if span is None:
            raise InputError(
                f"{self} runs over the budget, and there is none here; give it steps or episodes."
            )
        return span

    @property
    def _spelled_span(self) -> str:
        return _short(self._span) + ("steps" if self.steps else "episodes")


@dataclass(frozen=True)
class Constant(Schedule):
    """What a plain number means."""

    value: float

    def __post_init__(self) -> None:
        check_number("a constant", self.value, 0)

    def __str__(self) -> str:
        return _short(self.value)

    def numbers(self) -> Numbers:
        return Numbers(self.value, self.value, 0.0, run_state.CONSTANT)


@dataclass(frozen=True)
class Linear(_Timed):
    """From `start` to `end` over that many steps or episodes (by default the budget), then `end`."""

    start: float
    end: float = 0.0
    _: KW_ONLY
    steps: float | None = None
    episodes: float | None = None

    def __post_init__(self) -> None:
        check_number("Linear's start", self.start, 0)
        check_number("Linear's end", self.end, 0)
        self._check_span(required=False)

    def __str__(self) -> str:
        span = f":{self._spelled_span}" if self.steps or self.episodes else ""
        return f"linear:{_short(self.start)}:{_short(self.end)}{span}"

    def over(self, episodes: int | None, steps: int | None) -> Self:
        """This schedule, stretched over a budget unless it has a length of its own."""
        return self if self.steps or self.episodes else replace(self, episodes=episodes, steps=steps)

    def numbers(self) -> Numbers:
        # Rounding the rate up makes the last value exactly `end`.
        rate = math.nextafter(1 / self._span, math.inf)
        return Numbers(self.start, self.end, rate, run_state.LINEAR, bool(self.episodes))


@dataclass(frozen=True)
class Exponential(_Timed):
    """`start`, multiplied by `factor` in every so many steps or episodes, and never under `floor`."""

    start: float
    factor: float
    _: KW_ONLY
    steps: float | None = None
    episodes: float | None = None
    floor: float = 0.0

    def __post_init__(self) -> None:
        check_number("Exponential's floor", self.floor, 0, check_number("Exponential's start", self.start, 0))
        if not 0 < check_number("Exponential's factor", self.factor) < 1:
            raise InputError(
                f"Exponential's factor is {self.factor!r}; give a number between 0 and 1, like 0.99."
            )
        self._check_span()

    def __str__(self) -> str:
        floor = f":{_short(self.floor)}" if self.floor else ""
        return f"exp:{_short(self.start)}:{_short(self.factor)}:{self._spelled_span}{floor}"

    def numbers(self) -> Numbers:
        rate = -math.log(self.factor) / self._span
        return Numbers(self.start, self.floor, rate, run_state.EXPONENTIAL, bool(self.episodes))


@dataclass(frozen=True)
class Inverse(_Timed):
    """start / (1 + t/τ), where τ is the given number of steps or episodes, and never under `floor`."""

    start: float = 1.0
    _: KW_ONLY
    steps: float | None = None
    episodes: float | None = None
    floor: float = 0.0

    def __post_init__(self) -> None:
        check_number("Inverse's floor", self.floor, 0, check_number("Inverse's start", self.start, 0))
        self._check_span()

    def __str__(self) -> str:
        floor = f":{_short(self.floor)}" if self.floor else ""
        return f"inverse:{_short(self.start)}:{self._spelled_span}{floor}"

    def numbers(self) -> Numbers:
        return Numbers(self.start, self.floor, 1 / self._span, run_state.INVERSE, bool(self.episodes))


@dataclass(frozen=True, kw_only=True)
class ByVisits(Schedule):
    """scale / n^power, and at most 1. n counts visits, this one included: to (s, a) for α, to s otherwise."""

    scale: float = 1.0
    power: float = 1.0

    def __post_init__(self) -> None:
        check_number("ByVisits' scale", self.scale, 1e-9)
        check_number("ByVisits' power", self.power, 1e-9, 8)

    def __str__(self) -> str:
        return f"{_short(self.scale)}/n" + (f"^{_short(self.power)}" if self.power != 1 else "")

    def numbers(self) -> Numbers:
        return Numbers(self.scale, 1.0, self.power, run_state.BY_VISITS)


@dataclass(frozen=True, eq=False)
class Function(Schedule):
    """A plain function of `steps`, `episodes` or `visits`: the name of its parameter says which."""

    CLOCKS: ClassVar = "steps", "episodes", "visits"

    function: Any
    """None in a saved result, which holds no code."""
    name: str
    clock: str
    saved_digest: str = ""

    @classmethod
    def of(cls, function: Any) -> Self:
        if not isinstance(function, FunctionType):
            raise InputError(f"{function!r} is not a plain function; write one with def or lambda.")
        parameters = inspect.signature(function).parameters.values()
        clocks = [one.name for one in parameters if one.default is one.empty]
        if len(clocks) != 1 or clocks[0] not in cls.CLOCKS:
            raise InputError(
                f"{function.__name__}({', '.join(clocks)}) does not say what it counts; give it one "
                "parameter, named steps, episodes or visits."
            )
        return cls(function, function.__name__.strip("<>"), clocks[0])

    @property
    def digest(self) -> str:
        from tdlab.jit.user_digest import digest

        return self.saved_digest or digest(self.function)

    def __call__(self, time: float) -> float:
        return float(self.function(time))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Function) and (self is other or self.digest == other.digest)

    def __hash__(self) -> int:
        return hash(self.clock)

    def __repr__(self) -> str:
        return f"{self.name}({self.clock})"

    def numbers(self) -> Numbers:
        return Numbers(0.0, math.nan, 0.0, run_state.FUNCTION)


def counts_visits(rate: object) -> bool:
    return isinstance(rate, ByVisits) or (isinstance(rate, Function) and rate.clock == "visits")


def as_schedule(value: float | Schedule) -> Schedule:
    return value if isinstance(value, Schedule) else Constant(value)


def parse_schedule(text: str) -> float | Schedule:
    """Read the short spelling of a schedule, which is what `str` gives."""
    spelled = text.lower().replace(" ", "")
    try:
        if by_visits := re.fullmatch(r"([^/]+)/n(?:\^(.+))?", spelled):
            return ByVisits(scale=float(by_visits[1]), power=float(by_visits[2] or 1))
        match spelled.split(":"):
            case [number]:
                return float(number)
            case ["linear", start, end]:
                return Linear(float(start), float(end))
            case ["linear", start, end, span]:
                return Linear(float(start), float(end), **_parse_span(span))
            case ["exp" | "exponential", start, factor, span, *floor] if len(floor) < 2:
                return Exponential(float(start), float(factor), floor=float(*floor), **_parse_span(span))
            case ["inverse", start, span, *floor] if len(floor) < 2:
                return Inverse(float(start), floor=float(*floor), **_parse_span(span))
    except InputError:
        raise
    except ValueError:
        pass
    raise InputError(f"{text!r} is not a schedule; write {SPELLINGS}.")


def _parse_span(text: str) -> dict[str, float]:
    span = re.fullmatch(r"(.*?)(step|episode)s?", text)
    if not span:
        raise InputError(
            f"{text!r} does not say what it counts; write a length such as 500steps or 500episodes."
        )
    return {span[2] + "s": float(span[1] or 1)}
