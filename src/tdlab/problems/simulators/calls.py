"""Calling a simulator's functions as Python, and showing what they give in a message."""

import inspect
from typing import Any

import numpy as np

from tdlab.errors import call
from tdlab.support.labels import as_text


def takes_rng(function: Any) -> bool:
    return "rng" in inspect.signature(function).parameters


def call_in_python(what: str, function: Any, rng: Any, *arguments: Any) -> Any:
    with np.errstate(all="ignore", divide="raise"):
        return call(what, lambda: function(*arguments, **{"rng": rng} if takes_rng(function) else {}))


def shown(value: Any) -> str:
    text = as_text(value)
    return text if len(text) <= 200 else f"{text[:200]} ..."
