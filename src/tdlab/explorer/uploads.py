"""Reading an uploaded file, with the page's controls in place of `load`'s options."""

import csv
import os
import re
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from tdlab.errors import InputError
from tdlab.explorer.scenes import MAX_BYTES, Choice, Control, File, Text, Upload
from tdlab.formats.loading import load
from tdlab.formats.python_objects import NameInFile
from tdlab.problems.model import Model

SUFFIXES = (".csv", ".tsv", ".txt", ".map", ".pomdp", ".mdp")
MAX_OUTCOMES, USUAL_GAMMA = 200_000, 0.95
TOO_LARGE = "give it to `tdlab train` instead."
_OWN_DISCOUNT, _MARKS = f"the file's, or {USUAL_GAMMA}", {"as in the file": None, "point": ".", "comma": ","}

CONTROLS: dict[str, Control] = {
    "file": Upload("File", SUFFIXES),
    "discount": Choice("Discount γ", _OWN_DISCOUNT, (_OWN_DISCOUNT, "0.8", "0.9", "0.95", "0.99", "1")),
    "start": Text("Start state (optional)"),
    "columns": Text("Columns (optional)"),
    "decimal": Choice("Decimal mark", "as in the file", list(_MARKS)),
}

_OPTIONS = {
    r"columns=\{.*?\} \(--column '?(.*?)'?\)(?=[.,;\s]|$)": r"\1 under “Columns”",
    r"with decimal=.*?\(--decimal\)": "under “Decimal mark”",
    r"give (its encoding|encoding=) \(--encoding\)[^.]*": "save the file as UTF-8",
    r"(?<=, )start: ": "“Start state”: ",
    r"has no option 'start'.*": "says where it starts; clear “Start state”.",
    r"has no option '(columns|decimal)'.*": "is not a table; clear “Columns”, and reset “Decimal mark”.",
    r"\w+=\S*(?: or \w+=\S*)? \((--[\w-]+)[^)]*\)": r"`tdlab train \1` in a terminal",
}


def in_the_pages_terms(message: str) -> str:
    for pattern, words in _OPTIONS.items():
        message = re.sub(pattern, words, message)
    return message


@lru_cache(1)
def read(file: File, discount: str, start: str, columns: str, decimal: str) -> tuple[Model, list[str]]:
    """The model, and the words by which a command would load it."""
    name = Path(file.name).name
    if Path(name).suffix.lower() not in SUFFIXES:
        raise InputError(f"{name} is not a map or a data file; give one of {', '.join(SUFFIXES)}.")
    if not name.isprintable() or name.startswith("~") or NameInFile.parse(name) or len(name.encode()) > 255:
        raise InputError(f"a command could not name the file {name!r}; give it a plainer name.")
    if len(file.contents) > MAX_BYTES:
        raise InputError(f"{name} has over {MAX_BYTES:,} bytes, too many for the page; {TOO_LARGE}")
    pairs = [[part.strip() for part in pair.split("=", 1)] for pair in columns.split(";") if pair.strip()]
    if any(len(pair) != 2 for pair in pairs):
        raise InputError(
            f"“Columns” is {columns!r}; give roles and titles, as in state=Stock; reward=Profit."
        )
    roles = {role: next(csv.reader([titles], skipinitialspace=True), []) for role, titles in pairs}
    options = {"start": start and [start], "columns": roles, "decimal": _MARKS[decimal]}
    with TemporaryDirectory() as folder:
        path = Path(folder, name)
        path.write_bytes(file.contents)
        try:
            model = _load(path, discount, {option: value for option, value in options.items() if value})
        except InputError as error:
            raise InputError(in_the_pages_terms(str(error).replace(folder + os.sep, ""))) from None
    assert isinstance(model, Model)
    if (size := len(model.outcomes.pair)) > MAX_OUTCOMES:
        raise InputError(f"{name} has {size:,} outcomes, and the page takes {MAX_OUTCOMES:,}; {TOO_LARGE}")
    words = [f"./{name}" if name.startswith("-") else name, f"--gamma={model.gamma!r}"]
    words += [f"--column={role}={title}" for role, title in dict(pairs).items()]
    words += [
        f"--{option}={value}" for option, value in (("start", start), ("decimal", _MARKS[decimal])) if value
    ]
    return replace(model, name=name), words


def _load(path: Path, discount: str, options: dict[str, Any]) -> Any:
    if discount != _OWN_DISCOUNT:
        return load(path, float(discount), **options)
    try:
        return load(path, **options)
    except InputError:  # any fault but a missing discount comes again
        return load(path, USUAL_GAMMA, **options)
