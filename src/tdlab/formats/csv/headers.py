"""Finding a table's header, and which of its columns is which."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import islice

from tdlab.errors import InputError

ALIASES = {
    "state": ("s", "observation", "obs", "from", "from state", "current state"),
    "action": ("a", "act", "decision"),
    "next_state": ("s'", "state'", "next", "next s", "s next", "next observation", "next obs", "to",
                   "to state", "new state"),
    "probability": ("p", "prob", "chance", "transition probability"),
    "reward": ("r", "rewards", "payoff", "profit"),
    "cost": ("costs",),
    "noise": ("reward noise",),
    "terminated": ("terminal", "done", "end", "ends", "is terminal", "is done"),
    "truncated": ("timeout",),
    "episode": ("episode id", "episode number", "ep"),
}  # fmt: skip
MOST_TITLE_LINES = 100
_SEPARATORS = ",;\t| "


@dataclass(frozen=True)
class Columns:
    """The columns that a kind of table has."""

    required: tuple[str, ...]
    optional: tuple[str, ...] = ()
    numbers: str = "probability|reward|cost|noise"
    """Matches those that hold numbers. The others are kept as typed."""
    pattern: str | None = None
    """Matches the titles of further columns, which keep their titles."""

    def is_number(self, column: str) -> bool:
        return re.fullmatch(self.numbers, column) is not None

    def meaning(self, title: str) -> tuple[str, bool] | None:
        """The column that a title names, and whether by its own name rather than by another."""
        if self.pattern and re.fullmatch(self.pattern, title.strip()):
            return title.strip(), True
        plain = _plain(title)
        for column in (*self.required, *self.optional):
            if plain == _plain(column) or plain in map(_plain, ALIASES.get(column, ())):
                return column, plain == _plain(column)
        return None

    def locate(self, place: str, titles: Sequence[str]) -> dict[str, int]:
        """The position of each column that is there."""
        meanings = [self.meaning(title) for title in titles]
        found: dict[str, int] = {}
        for position, meaning in enumerate(meanings):
            if meaning is None or (not meaning[1] and (meaning[0], True) in meanings):
                continue
            if (first := found.setdefault(meaning[0], position)) != position:
                raise InputError(
                    f"{place}: the columns {titles[first]!r} and {titles[position]!r} both give the "
                    f"{meaning[0]}; rename or remove one."
                )
        self._refuse_misspelt(place, titles, found)
        if missing := [column for column in self.required if column not in found]:
            seen = ", ".join(repr(title[:30]) for title in titles[:12]) or "none"
            raise InputError(
                f"{place}: there is no column {' or '.join(map(repr, missing))} (found {seen}); "
                f"give a header row with {', '.join(self.required)} and, where needed, "
                f"{', '.join(self.optional)}."
            )
        return found

    def _refuse_misspelt(self, place: str, titles: Sequence[str], found: Mapping[str, int]) -> None:
        """Passing over a column called 'termnated' would silently give another problem."""
        absent = {
            _plain(column): column for column in (*self.required, *self.optional) if column not in found
        }
        for position, title in enumerate(titles):
            if position not in found.values() and (close := get_close_matches(_plain(title), absent, 1, 0.8)):
                raise InputError(
                    f"{place}: the column {title!r} is not known; call it {absent[close[0]]!r} if it is "
                    "that, or else give it a name less like it."
                )


OUTCOMES = Columns(
    required=("state", "action", "next_state"),
    optional=("probability", "reward", "cost", "terminated", "noise"),
)


@dataclass(frozen=True)
class Header:
    titles: list[str]
    separator: str
    line: int
    """The number of lines up to the header's end."""


def find_header(text: str, columns: Columns) -> Header:
    """The row near the top, split by whichever separator, that names the most columns."""
    best, most = Header([], ",", 1), -1
    top = text[:1_000_000]
    for separator in _SEPARATORS:
        rows = csv.reader(io.StringIO(top), delimiter=separator, skipinitialspace=True)
        with suppress(csv.Error):  # another separator may still fit
            for row in islice(rows, MOST_TITLE_LINES + 1):
                named = {meaning[0] for title in row if (meaning := columns.meaning(title))}
                header = Header(row, separator, rows.line_num)
                # Words set apart by spaces are a title as often as a header, so they come last.
                if len(named) > most and row and (separator != " " or named.issuperset(columns.required)):
                    best, most = header, len(named)
                if named.issuperset(columns.required):
                    return header
    return best


def is_table_of_outcomes(text: str) -> bool:
    """Whether some row names two columns, which a map's S alone does not."""
    meanings = map(OUTCOMES.meaning, find_header(text, OUTCOMES).titles)
    return len(set(filter(None, meanings))) > 1


def _plain(title: str) -> str:
    """A title without case, spaces, punctuation or a unit in brackets."""
    title = title[:100].lower().replace("′", "'").replace("’", "'")
    return re.sub(r"(?<=\S)\s*[(\[].*[)\]]\s*$|[^\w']|_", "", title)
