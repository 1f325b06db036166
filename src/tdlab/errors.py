"""The error for bad input, and the checks that several parts share."""

import math
import sys
import traceback
from collections.abc import Callable, Iterable
from numbers import Integral, Real
from pathlib import Path
from typing import Any


class InputError(ValueError):
    """Something the user gave cannot be used. The message has the value, the place and the remedy."""

    result: Any = None
    """The work done, where a live environment failed during training."""


def printable(text: str) -> str:
    """Control characters in users' text could rewrite the screen, so all but line ends become spaces."""
    return "".join(character if character.isprintable() or character == "\n" else " " for character in text)


def check_number(name: str, value: object, low: float = -math.inf, high: float = math.inf) -> float:
    """Return `value` as a float if it is finite and within [low, high]."""
    # Naming the built-in types first spares large sweeps the slow test for an abstract class.
    if isinstance(value, (float, int, Real)) and not isinstance(value, bool):
        number: Any = value
        if low <= number <= high and abs(number) < math.inf and abs(int(number)) <= sys.float_info.max:
            return float(number)
    if math.isfinite(high):
        wanted = f"a number from {low:g} to {high:g}"
    else:
        wanted = f"a number of at least {low:g}" if math.isfinite(low) else "a finite number"
    raise InputError(f"{name} is {value!r}; give {wanted}.")


def check_count(name: str, value: object, low: int = 1, high: int = 2**62) -> int:
    """Return `value` as an int if it is a whole number within [low, high]. 1e6 counts as whole."""
    whole = isinstance(value, (int, Integral)) or (isinstance(value, float) and value.is_integer())
    if whole and not isinstance(value, bool):
        count: int = int(value)  # type: ignore[call-overload]
        if count > high:
            raise InputError(f"{name} is {count:,}; give at most {high:,}.")
        if count >= low:
            return count
    raise InputError(f"{name} is {value!r}; give a whole number of at least {low}.")


def check_flag(name: str, value: object) -> bool:
    """Refuse anything but true or false, since the text "false" would count as true."""
    if getattr(value, "ndim", 0) == 0 and value in (False, True):
        return bool(value)
    raise InputError(f"{name} is {value!r}; give True or False.")


def check_seed(value: object) -> int:
    return check_count("seed", value, 0, 2**64 - 1)


def call(what: str, function: Callable[[], Any]) -> Any:
    """Call the user's code, turning its failure into an `InputError`."""
    try:
        return function()
    except InputError:
        raise
    except Exception as error:
        raise failure(what, error) from error


def failure(what: str, error: BaseException) -> InputError:
    """An error in the user's code, with its place, since the command line shows no traceback."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    ours = Path(frame.filename).is_relative_to(Path(__file__).parent)
    place = "" if ours else f" at {Path(frame.filename).name}, line {frame.lineno}"
    return InputError(f"{what} raised {type(error).__name__}{place}: {error}")


def suggestion(word: str, known: Iterable[str]) -> str:
    """An aside that offers the closest known word, or nothing if none is close."""
    from difflib import get_close_matches

    by_lower_case = {candidate.lower(): candidate for candidate in known}
    lower = word.lower()
    close = get_close_matches(lower, by_lower_case, 1, 0.7)
    close = close or [candidate for candidate in by_lower_case if lower and candidate.startswith(lower)]
    return f" (did you mean {by_lower_case[close[0]]!r}?)" if close else ""
