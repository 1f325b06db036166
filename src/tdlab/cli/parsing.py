"""From the text of an option to its value."""

import ast
import csv
from contextlib import suppress
from typing import Any

from tdlab.errors import InputError, check_count
from tdlab.formats.python_objects import NameInFile

ANSWERS = {"yes": True, "true": True, "no": False, "false": False}


def parse_count(name: str, text: str | None) -> int | None:
    """A count may be written as 2e6 or 2_000_000."""
    return None if text is None else check_count(name, _number_or_text(text))


def parse_name(text: str) -> Any:
    """The object that file.py:Name stands for. Other text stays as it is."""
    return named.find() if (named := NameInFile.parse(text)) else text


def parse_setting(name: str, text: str) -> Any:
    """Text that is no number goes on as it is, for the agent to read or to refuse."""
    if (named := parse_name(text)) is not text:
        return named
    if text.lower() in ANSWERS:
        return ANSWERS[text.lower()]
    if name == "bounds" and (":" in text or "/" in text):
        return tuple(None if part == "auto" else tuple(part.split(":")) for part in text.split("/"))
    return _number_or_text(text)


def parse_literal(text: str) -> Any:
    """A Python literal, true or false, or else the text itself."""
    with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return ast.literal_eval({"true": "True", "false": "False"}.get(text, text))
    return text


def split_assignment(option: str, pair: str, example: str, reserved: str = "") -> tuple[str, str]:
    """NAME=VALUE as a Python name and the text of its value."""
    name, equals, text = (part.strip() for part in pair.partition("="))
    name = name.replace("-", "_")
    if not (equals and name.isidentifier()) or name == reserved:
        raise InputError(f"{option} is {pair!r}; give NAME=VALUE, such as {example}.")
    return name, text


def parse_keywords(pairs: list[str] | None) -> dict[str, Any]:
    """A problem's options, in which yes and no are true and false too."""
    texts = dict(split_assignment("--option", pair, "slip=0.1", reserved="source") for pair in pairs or ())
    return {name: ANSWERS.get(text.lower(), parse_literal(text)) for name, text in texts.items()}


def parse_columns(pairs: list[str] | None) -> dict[str, list[str]]:
    """Titles are set apart by commas, and quoted as in CSV if they hold one."""
    columns: dict[str, list[str]] = {}
    for pair in pairs or ():
        role, equals, titles = (part.strip() for part in pair.partition("="))
        if not equals:
            raise InputError(f"--column is {pair!r}; give ROLE=TITLE, such as time=day.")
        listed = next(csv.reader([" ".join(titles.splitlines())], skipinitialspace=True))
        columns.setdefault(role.replace("-", "_"), []).extend(listed)
    return columns


def parse_bins(pair: str) -> tuple[str, Any]:
    """A lone whole number is a count, so a lone edge needs a comma or a point after it."""
    title, _, text = (part.strip() for part in pair.rpartition("="))
    with suppress(ValueError):
        if title:
            return title, int(text) if text.isdigit() else [float(x) for x in text.split(",") if x] or None
    raise InputError(f"--bins is {pair!r}; give TITLE=COUNT or TITLE=EDGES, such as temp=5 or temp=10,20.")


def _number_or_text(text: str) -> int | float | str:
    for kind in (int, float):
        with suppress(ValueError):
            return kind(text)
    return text
