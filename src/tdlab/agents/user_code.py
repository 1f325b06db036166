"""Users' functions as parts of a method: compiled with checks, and with their errors traced to a line."""

import bdb
import inspect
import math
import traceback
from typing import Any

from numba import literal_unroll
from numba.core import types
from numba.core.untyped_passes import ReconstructSSA
from numba.extending import overload

from tdlab.agents.agent import Agent
from tdlab.agents.features.feature_maps import FeatureFunction
from tdlab.agents.method_outline import function_of, is_built_in
from tdlab.agents.schedules import Function
from tdlab.errors import InputError
from tdlab.jit.bytecode import instructions
from tdlab.jit.compiler import ALLOCATING, INLINE, inline
from tdlab.jit.disk_cache import source_digest
from tdlab.jit.faults import require
from tdlab.jit.pointers import Pointer, array_at
from tdlab.jit.structs import compiled_with
from tdlab.jit.user_checks import checked_options, jitted
from tdlab.jit.user_digest import digest
from tdlab.jit.user_errors import CompileError, Wording, compile_failure, place
from tdlab.jit.user_functions import Copier
from tdlab.jit.user_randomness import refuse_other_generators
from tdlab.jit.user_rows import ArraysWhereNeeded
from tdlab.kernels.run_state import TERMINAL
from tdlab.kernels.values.features import LARGEST_FEATURE
from tdlab.kernels.values.traces import NO_VALUE_ABOVE

_WORDING = Wording(
    advice="A method is plain numeric Python: numbers, tuples, NumPy arrays and math. Any other code runs, "
    "slowly, with compiled=False.",
    randomness="draw from self.rng, as in self.rng.random()",
)


class UserCode:
    def __init__(self, agent: Agent, functions: dict[str, Any], settings: dict[str, Any]) -> None:
        self._title, self._compiled = agent.title, agent.compiled
        self._softmax = agent.temperature is not None
        own = {name: one for name, chain in functions.items() for one in chain if not is_built_in(one)}
        own |= {name: setting.function for name, setting in settings.items()}
        for one in own.values():
            refuse_other_generators(function_of(one), Wording(advice="", randomness=_WORDING.randomness))
        self._files = {function_of(one).__code__.co_filename for one in own.values()}
        self._failures: list[str] = []
        self._own = sorted(own.items())
        self._options: dict[str, Any] = ALLOCATING | {"pipeline_class": self._pipeline()}
        self._copy = Copier(lambda function: jitted(function, **self._options), _WORDING)

    def digest(self) -> str:
        return f"{digest(self._own, self._softmax, compiled=True)}_{source_digest(__name__)}"

    def take(self, name: str, member: Any) -> Any:
        """What `self` should have under that name."""
        if is_built_in(member):
            return member
        function = self._copy(function_of(member)) if self._compiled else function_of(member)
        if name in _CALLERS:
            return _CALLERS[name](function, f"{name}, at {_place_of_result(member)},")
        if self._compiled:
            function = compiled_with(checked_options(**self._options))(function.py_func)
        return property(function) if isinstance(member, property) else function

    def take_setting(self, name: str, setting: Function | FeatureFunction) -> Any:
        function = self._copy(setting.function) if self._compiled else setting.function
        if isinstance(setting, FeatureFunction):
            return _feature_finder(function, _place_of_result(setting.function))
        most = 1e100 if name == "exploration_at" and self._softmax else 1.0
        reason = f"the schedule at {_place_of_result(setting.function)} gave a rate outside 0 to {most:g}"
        clock = Function.CLOCKS.index(setting.clock)

        def rate_at(self: Any, steps: int, episodes: int, visits: float) -> float:
            rate = _number(function((float(steps), float(episodes), visits)[clock]))
            require(0 <= rate <= most, reason)
            return rate

        return rate_at

    def explain(self, error: Exception) -> InputError | None:
        """None if the error does not come from this code."""
        frames = [one for one in traceback.extract_tb(error.__traceback__) if one.filename in self._files]
        if isinstance(error, bdb.BdbQuit | CompileError):
            return None
        if frames and not self._compiled:
            said = str(error).replace(str(TERMINAL), "step.next_state, after a termination,")
            kind = "an error" if isinstance(error, InputError) else type(error).__name__
            return InputError(
                f"{self._title}: {kind} at {place(frames[-1].filename, frames[-1].lineno)}: {said}"
            )
        if isinstance(error, InputError):
            hint = " With compiled=False it stops there in plain Python." if self._compiled else ""
            return InputError(f"{self._title}: {error}.{hint}")
        if self._failures:
            return _WORDING.refusal(f"{self._title} cannot be compiled, at {self._failures[0]}")
        return None

    def _pipeline(self) -> type:
        failures = self._failures
        base: Any = INLINE["pipeline_class"]

        class Pipeline(base):
            def define_pipelines(self) -> Any:
                [pipeline] = super().define_pipelines()
                pipeline.add_pass_after(ArraysWhereNeeded, ReconstructSSA)
                pipeline.finalize()
                return [pipeline]

            def compile_extra(self, function: Any) -> Any:
                """The loop's own error would bury this one under those of all its callers."""
                try:
                    return super().compile_extra(function)
                except Exception as error:
                    code = function.__code__
                    failures.append(compile_failure(error, {code.co_filename}, code))
                    raise

        return Pipeline


def _place_of_result(function: Any) -> str:
    code = function.__code__
    lines = {line for step, line, _ in instructions(code) if step.opname.startswith("RETURN")}
    return place(code, lines.pop() if len(lines) == 1 else None)


def _number(result: Any) -> float:
    """NaN for anything but a number, such as the None of a function that forgot to return."""
    try:
        return float(result)
    except (TypeError, ValueError):
        return math.nan


@overload(_number, jit_options=INLINE, strict=False)
def _compiled_number(result: Any) -> Any:
    if isinstance(result, types.Optional):
        return lambda result: math.nan if result is None else _number(result + 0)
    real = isinstance(result, types.Integer | types.Float | types.Boolean)
    return (lambda result: float(result)) if real else lambda result: math.nan


def _target_and_delta(result: Any) -> tuple[float, float]:
    pair = result if isinstance(result, tuple) and len(result) == 2 else (None, None)
    return _number(pair[0]), _number(pair[1])


@overload(_target_and_delta, jit_options=INLINE, strict=False)
def _compiled_target_and_delta(result: Any) -> Any:
    if isinstance(result, types.BaseTuple) and len(result) == 2:
        return lambda result: (_number(result[0]), _number(result[1]))
    return lambda result: (math.nan, math.nan)


def _feature_finder(function: Any, where: str) -> Any:
    reason = f"the features at {where} are not all finite numbers, or not always as many"

    @compiled_with(ALLOCATING)
    def find_features(self: Any, point: Pointer, features: Pointer) -> None:
        result = function(array_at(point, self._q.buffers.point_shape, 1))
        require(len(result) == self._q.spec.features, reason)
        _copy_numbers(result, features)
        for index in range(len(result)):
            require(abs(features[index]) < LARGEST_FEATURE, reason)

    return find_features


def _copy_numbers(numbers: Any, out: Any) -> None:
    for index in range(len(numbers)):
        out[index] = _number(numbers[index])


@overload(_copy_numbers, jit_options=ALLOCATING)
def _compiled_copy_numbers(numbers: Any, out: Any) -> Any:
    def of_mixed_kinds(numbers: Any, out: Any) -> None:
        index = 0
        for number in literal_unroll(numbers):
            out[index] = _number(number)
            index += 1  # noqa: SIM113

    return of_mixed_kinds if isinstance(numbers, types.Tuple) else _copy_numbers


def _of_next_state(function: Any, where: str) -> Any:
    reason = f"{where} gave no finite number, or used the value of an illegal action"

    def checked(self: Any, values: Any, probabilities: Any, action: int) -> float:
        result = _number(function(self, values, probabilities, action))
        require(abs(result) < NO_VALUE_ABOVE, reason)
        return result

    return checked


def _preference(function: Any, where: str) -> Any:
    reason = f"{where} gave NaN, or no number"
    short = len(inspect.signature(getattr(function, "py_func", function)).parameters) == 3
    whole = inline(lambda self, value, visits, _: function(self, value, visits)) if short else function

    def preference(self: Any, value: float, visits: float, state_visits: float) -> float:
        result = _number(whole(self, value, visits, state_visits))
        require(result == result, reason)
        return result

    return preference


_CALLERS: dict[str, Any] = {
    "bootstrap": _of_next_state,
    "trace_coefficient": _of_next_state,
    "preference": _preference,
    "update": lambda function, _: lambda self, q, step: _target_and_delta(function(self, q, step)),
    "begin_step": lambda function, _: lambda self: function(self),
    "end_episode": lambda function, _: lambda self, q: function(self, q),
}
"""Each makes the function that the loop calls, which checks what the user's gives."""
