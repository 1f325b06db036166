"""Numbers and truth values, as people and spreadsheets write them."""

import math
import re
from collections.abc import Iterable
from typing import Any

_TRUTHS = {
    **dict.fromkeys(["1", "true", "t", "yes", "y", "x", "wahr", "vrai", "verdadero", "vero", "waar"], True),
    **dict.fromkeys(["0", "false", "f", "no", "n", "", "falsch", "faux", "falso", "onwaar"], False),
    **dict.fromkeys(["ja", "oui", "sí", "sì", "si", "sim", "tak", "да", "是", "verdadeiro"], True),
    **dict.fromkeys(["nein", "nee", "nej", "non", "não", "nie", "нет", "否"], False),
}
_ORNAMENTS = str.maketrans({"−": "-", "–": "-", **dict.fromkeys("$€£¥")})
_PLAIN = re.compile(r"[-+]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:[eE][-+]?\d+)?")
_GROUPED = re.compile(r"([-+]?[1-9]\d{0,2}([.,'’\s])\d{3}(?:\2\d{3})*)(?:(?!\2)([.,])(\d*))?")
_FRACTION = re.compile(r"([-+]?\d+)\s*/\s*(\d+)")
_EITHER = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}")
"""A number such as 1.250, whose mark may be a decimal one or may group the thousands."""


def truth(cell: Any) -> bool | None:
    """None if the cell is neither true nor false. A blank is false."""
    return _TRUTHS.get(re.sub(r"[.,]0+$", "", str(cell).strip().lower()))


def decimal_marks(texts: Iterable[str], small: bool = False) -> set[str]:
    """The marks that these numbers show to be decimal ones. `small` numbers never reach a thousand."""
    marks: set[str] = set()
    for text in texts:
        bare, _ = _bare(text)
        if either := _EITHER.fullmatch(bare):
            marks.update(either[1] if small else "")
        elif grouped := _GROUPED.fullmatch(bare):
            marks.update(grouped[3] or {".": ",", ",": "."}.get(grouped[2], ""))
        elif _PLAIN.fullmatch(bare):
            marks.update({".", ","}.intersection(bare))
    return marks


def is_ambiguous(text: str) -> bool:
    """Whether a number could be a thousand times larger or smaller, where no other shows the decimal mark."""
    return _EITHER.fullmatch(_bare(text)[0]) is not None


def number(cell: Any, decimal_mark: str | None) -> float:
    """The value of 0.5, 0,5, 1/2, 50%, 1,250.00, $5 or (5.00); NaN if the cell is no number, or ambiguous."""
    if isinstance(cell, float):
        return cell
    bare, divisor = _bare(str(cell))
    either = _EITHER.fullmatch(bare)
    if either and decimal_mark is None:
        return math.nan
    grouped = _GROUPED.fullmatch(bare)
    if grouped and not (either and decimal_mark == either[1]):
        return float(f"{grouped[1].replace(grouped[2], '')}.{grouped[4] or ''}") / divisor
    if _PLAIN.fullmatch(bare):
        return float(bare.replace(",", ".")) / divisor
    fraction = _FRACTION.fullmatch(bare)
    return float(fraction[1]) / (float(fraction[2]) or math.nan) / divisor if fraction else math.nan


def _bare(text: str) -> tuple[str, int]:
    """A number without its currency, per cent sign or accountant's brackets, and what they divide it by."""
    if text[-1:].isdigit() and text.isascii() and text[0] not in " \t" and "$" not in text:
        return text, 1
    text, divisor = text.translate(_ORNAMENTS).strip(), 1
    if text.startswith("(") and text.endswith(")") and "-" not in text:
        text, divisor = text[1:-1].strip(), -1
    if text.endswith("%"):
        text, divisor = text[:-1].strip(), divisor * 100
    return text, divisor
