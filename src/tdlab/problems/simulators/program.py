"""A simulator's functions as machine code, and the checks on their form."""

import functools
import pickle
from reprlib import repr as brief
from types import FunctionType
from typing import Any

import numba
import numpy as np

from tdlab.jit.compiler import helper
from tdlab.jit.pointers import PointerType
from tdlab.jit.primitives import SimulatorEntry
from tdlab.jit.user_checks import jitted
from tdlab.jit.user_errors import CompileError, place
from tdlab.jit.user_functions import Copier
from tdlab.jit.user_rng import RNG_TYPE
from tdlab.problems.declared_spaces import Ranges
from tdlab.problems.simulators import c_entry
from tdlab.problems.simulators.c_entry import Places
from tdlab.problems.simulators.calls import call_in_python, shown, takes_rng
from tdlab.problems.simulators.legal_actions import mask_writer
from tdlab.problems.simulators.state_packing import flatten, widened
from tdlab.support.labels import Labels

MAX_NUMBERS = 10_000
_RESET, _STEP, _OBSERVE = range(3)
_FORMS = "a number, a tuple of numbers or a NumPy array"


@helper
def the_state(state: Any) -> Any:
    """What is observed unless the user says otherwise."""
    return state


class Program:
    """A built-in is compiled when first run, and cached. Users' code is compiled at once."""

    def __init__(
        self, functions: tuple[Any, ...], actions: Labels, ranges: Ranges, legal: Any = None
    ) -> None:
        given = (*functions, *filter(None, [legal]))
        for function in given:
            if not isinstance(function, FunctionType):
                raise CompileError(f"{brief(function)} is not a plain function.")
        self.actions, self.ranges = actions, ranges
        self.choices = tuple(actions) if isinstance(actions[0], str | tuple) else np.array(actions)
        self.built_in = (
            all(f"{function.__module__}".startswith("tdlab.") for function in functions) and not legal
        )
        self.functions = functions if self.built_in else tuple(map(Copier(), functions))
        self.legal = legal and Copier()(legal)
        self._compiled, self._write_mask = self.functions, None
        if not self.built_in:
            self._copier = Copier(jitted)
            self._compiled = tuple(map(self._copier, self.functions))
        self.example = self._first_state()
        if not self.built_in:
            self._settle_types()
        self.places = Places.of(ranges, self.example)
        self.size = self.places.mask + (len(actions) if legal else 0)
        if legal:
            self._write_mask = mask_writer(self._copier, self.legal, numba.typeof(self.example), self.choices)
            self._copier.result_type(self._write_mask, numba.typeof(self.example), PointerType(numba.float64))

    def __reduce__(self) -> tuple[Any, ...]:
        import cloudpickle

        return _unpickled, (cloudpickle.dumps((self.functions, self.actions, self.ranges, self.legal)),)

    @property
    def __wrapped__(self) -> tuple[Any, ...]:
        """What a digest takes it for."""
        return self.functions, self.legal

    @functools.cached_property
    def _entry(self) -> Any:
        return c_entry.compile_entry(
            self._compiled, self._write_mask, self.example, self.choices, self.ranges, self.built_in
        )

    @property
    def address(self) -> int:
        """Of the machine code, which lives as long as this object."""
        return int(self._entry.address)

    def for_python(self) -> Any:
        """The machine code as a function of (address of slots, address of generator, action)."""
        return SimulatorEntry(self.address)

    def callable_from_python(self) -> tuple[Any, ...]:
        """The compiled functions, in a form that lets their exceptions through."""
        compiled = (*self._compiled, *([self._copier(self.legal)] if self.legal else []))
        return tuple(jitted(function.py_func, no_cpython_wrapper=False) for function in compiled)

    def _first_state(self) -> Any:
        reset = self.functions[_RESET]
        state = call_in_python(f"{reset.__name__}()", reset, np.random.default_rng(0))
        example = None
        if isinstance(state, int | float | tuple | np.ndarray | np.generic):  # a dict takes long to compile
            kind = numba.typeof(state) if self.built_in else self._result_type(_RESET)
            example = widened(state, kind)
        if example is None or not 0 < len(flatten(example)) <= MAX_NUMBERS:
            raise self._wrong_result(
                _RESET, shown(state), f"a state: {_FORMS}, with 1 to {MAX_NUMBERS:,} numbers"
            )
        return example

    def _settle_types(self) -> None:
        """Widen the state's types until a step stays within them: reset may give 0 where step gives 0.5."""
        state = None
        while state != (state := numba.typeof(self.example)):
            action = numba.typeof(self.choices).dtype
            result = self._result_type(_STEP, state, action)
            if not isinstance(result, numba.types.BaseTuple) or len(result) != 3:
                raise self._wrong_result(
                    _STEP, _type_text(result), "(next state, reward, terminated) from every branch"
                )
            if widened((0.0, 0.0), numba.types.Tuple(tuple(result)[1:])) is None:
                raise self._wrong_result(
                    _STEP, _type_text(result), "a number as the reward, and True or False after it"
                )
            if (wider := widened(self.example, result[0])) is None:
                raise self._wrong_result(
                    _STEP, _type_text(result), f"a next state of the form of {shown(self.example)}"
                )
            self.example = wider
        seen = self._result_type(_OBSERVE, state)
        if not _is_numeric(seen):
            raise self._wrong_result(_OBSERVE, _type_text(seen), _FORMS)

    def _result_type(self, which: int, *arguments: Any) -> Any:
        keywords = {"rng": RNG_TYPE} if takes_rng(self.functions[which]) else {}
        return self._copier.result_type(self._compiled[which], *arguments, **keywords)

    def _wrong_result(self, which: int, found: str, wanted: str) -> CompileError:
        name, where = self.functions[which].__name__, place(self.functions[which].__code__)
        return CompileError(
            f"{name}, defined at {where}, gives {found}; to compile, it should give {wanted}."
        )


@functools.lru_cache(maxsize=16)
def _unpickled(parts: bytes) -> Program:
    """A worker is sent the same simulator with each task, and compiles it once."""
    return Program(*pickle.loads(parts))


def _is_numeric(kind: Any, whole_value: bool = True) -> bool:
    if isinstance(kind, numba.types.BaseTuple):
        return len(kind) > 0 and all(_is_numeric(part, False) for part in kind)
    return (
        widened(0.0, kind.dtype if whole_value and isinstance(kind, numba.types.Array) else kind) is not None
    )


def _type_text(kind: Any) -> str:
    if isinstance(kind, numba.types.BaseTuple):
        return f"({', '.join(map(_type_text, kind))})"
    return str(numba.types.unliteral(kind)).removesuffix("<iv=None>")
