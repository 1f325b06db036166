"""Checks on the keyword options that users give to a source of problems."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from tdlab.errors import InputError, check_flag, suggestion


def check_options(name: str, function: Callable[..., Any], given: Mapping[str, Any], skip: int = 0) -> None:
    """Refuse a keyword that `function` does not take. Its first `skip` parameters are not the user's."""
    known = {parameter.name: parameter for parameter in parameters_of(function)[skip:]}
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in known.values())
    for option, value in given.items():
        if option in known and isinstance(known[option].default, bool) and isinstance(value, str):
            check_flag(option, value)
        if option not in known and not takes_any:
            remedy = f"its options are {', '.join(known)}" if known else "it takes none"
            raise InputError(f"{name} has no option {option!r}{suggestion(option, known)}; {remedy}.")


def parameters_of(function: Callable[..., Any]) -> list[inspect.Parameter]:
    """Compiled code may publish no signature, and then counts as taking any keyword."""
    try:
        return list(inspect.signature(function).parameters.values())
    except ValueError:
        return [inspect.Parameter("options", inspect.Parameter.VAR_KEYWORD)]
