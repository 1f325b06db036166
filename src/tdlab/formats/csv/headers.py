"""Finding a table's header, and the role of each of its columns."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

from tdlab.errors import InputError, suggestion
from tdlab.support.shell_quoting import command_line

_STATE = "(s|state|obs|observation)s?"
_UNITS = (
    "unit|machine|device|asset|vehicle|bus|engine|sensor|patient|icustay|subject|customer|user|player|"
    "store|site|agent|env"
)
TITLES = {
    "state": f"(id|current|from)?{_STATE}(id|from|t)?|from",
    "action": "(id)?(a|act|action|decision)s?(id|t)?",
    "next_state": f"(next|new|to){_STATE}(id)?|(id)?{_STATE}('|next|to|prime|2|t1|tp1)|next|to|sp",
    "probability": "p|(transition)?(prob|probs|probability|probabilities)(pct|percent)?|chance|percent(age)?",
    "count": "n|(count|weight|occurrence)s?|freq|frequency",
    "reward": "r|rt|rew|(reward|payoff|profit)s?",
    "revenue": "revenues?|income",
    "cost": "(cost|expense)s?",
    "noise": "(reward)?noise",
    "terminated": "(is|episode)?(terminated|terminal|termination|terminate|done|end|ended|finished|over)s?",
    "truncated": "(is|timelimit)?(truncated|truncation|timeout|timedout)s?",
    "episode": "(id)?(episodes?|ep|eps|trajectory|traj|trial|session|rollout|run)(id|no|number|index)?",
    "unit": f"(id)?({_UNITS})(id|no|number)?",
    "time": "t|time(stamp|step)?|date(time)?|step(id|no|number|index)?|day|week|month|period",
    "steps_left": "(step|period)s?(left|remaining|togo)|remaining(step|period)s",
    "propensity": "propensity(score)?|propensities|pscore|(action|behaviou?r|logging)prob(s|ability)?",
}
"""The titles that each role goes by, without case, spaces, punctuation or a unit in brackets."""
SEVERAL = ("state", "action", "next_state", "episode", "unit", "time")
"""The roles that may take more than one column."""
MAX_TITLE_LINES = 100
_SEPARATORS = ",;\t| "


@dataclass(frozen=True)
class Columns:
    """The roles that a kind of table has."""

    required: tuple[str, ...]
    optional: tuple[str, ...] = ()
    numbers: str = "probability|count|reward|revenue|cost|noise|propensity"
    """Matches the roles that hold numbers. The others are kept as typed."""
    pattern: str | None = None
    """Matches the titles of further columns, each of which is a role of its own."""
    given: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The titles that the user gave for a role. None at all says that the table lacks it."""

    @property
    def roles(self) -> tuple[str, ...]:
        return *self.required, *self.optional

    def titled(self, columns: Any) -> "Columns":
        """With the user's `columns=`: for each role a title, a list of titles, or None."""
        if columns is None:
            return self
        if not isinstance(columns, Mapping):
            raise InputError(f"columns is {columns!r}; give a dict such as {{'state': ['stock', 'age']}}.")
        given, roles = {}, self.roles
        for role, titles in columns.items():
            if role not in roles:
                raise InputError(
                    f"columns has the role {role!r}{suggestion(str(role), roles)}; "
                    f"give a title for any of {', '.join(roles)}."
                )
            several = isinstance(titles, Iterable) and not isinstance(titles, str)
            given[role] = tuple(map(str, titles if several else [] if titles is None else [titles]))
            if len(given[role]) > 1 and role not in SEVERAL:
                raise InputError(f"columns gives {len(given[role])} titles for the {role}; give one.")
        return replace(self, given=given)

    def is_number(self, role: str) -> bool:
        return re.fullmatch(self.numbers, role) is not None

    def role(self, title: str) -> str | None:
        """The role that a title is given, or else that it usually has."""
        for role, titles in self.given.items():
            if any(_loose(title) == _loose(given) for given in titles):
                return role
        if self.pattern and re.fullmatch(self.pattern, title.strip()):
            return title.strip()
        plain = plain_title(title)
        roles = (role for role in self.roles if role not in self.given)
        return next((role for role in roles if re.fullmatch(TITLES[role], plain)), None)

    def locate(self, place: str, titles: Sequence[str]) -> dict[str, list[int]]:
        """The positions of each role's columns."""
        found = {role: [_find(place, t, titles) for t in given] for role, given in self.given.items()}
        taken = {at for positions in found.values() for at in positions}
        for at, title in enumerate(titles):
            if at not in taken and (role := self.role(title)) and role not in self.given:
                found.setdefault(role, []).append(at)
        for role in found.keys() - self.given.keys() - {"time"}:
            by_name = [at for at in found[role] if plain_title(titles[at]) == plain_title(role)]
            found[role] = by_name or found[role]
            if len(found[role]) > 1:
                one, other = (titles[at] for at in found[role][:2])
                raise InputError(
                    f"{place}: the columns {one!r} and {other!r} both give the {role}; "
                    f"choose one, as in {column_option(role, one)}."
                )
        if self.given.get("state") and "next_state" in self.roles and "next_state" not in self.given:
            following = [_following(titles[at], titles) for at in found["state"]]
            if all(following):
                found["next_state"] = [positions[0] for positions in following]
        found = {role: positions for role, positions in found.items() if positions}
        if missing := [role for role in self.required if role not in found]:
            raise InputError(
                f"{place}: there is no column {' or '.join(map(repr, missing))} (found {_listed(titles)}); "
                f"give a header row with {', '.join(self.required)}, or say which is which, as in "
                f"{column_option(missing[0], 'TITLE')}."
            )
        if "next_state" in found and len(found["next_state"]) != len(found["state"]):
            raise InputError(
                f"{place}: the state has {len(found['state'])} columns and the next_state has "
                f"{len(found['next_state'])}; give as many titles for each, in the same order."
            )
        return found

    def count_roles(self, titles: Sequence[str]) -> tuple[bool, int]:
        """How much a row looks like the header: whether it has the roles required, and how many it has."""
        roles = {self.role(title) for title in titles} - {None}
        implied = {"next_state"} if self.given.get("state") else set()
        return (roles | implied).issuperset(self.required), len(roles)


OUTCOMES = Columns(
    required=("state", "action", "next_state"),
    optional=("probability", "count", "reward", "revenue", "cost", "terminated", "noise"),
)


def column_option(role: str, title: str | None) -> str:
    """How to give a role its column, or to say that it has none, in Python and at the command line."""
    word = f"{role}={title or ''}"
    return f"columns={{{role!r}: {title!r}}} (--column {command_line(word)})"


@dataclass(frozen=True)
class Header:
    titles: list[str]
    separator: str
    line: int
    """The number of lines up to the header's end."""


def find_header(text: str, columns: Columns) -> Header:
    """The row near the top, split by whichever separator, that names the most roles."""
    best, most = Header([], ",", 1), (-1, 0)
    top = text[:1_000_000]
    for separator in _SEPARATORS:
        rows = csv.reader(io.StringIO(top), delimiter=separator, skipinitialspace=True)
        with suppress(csv.Error):  # another separator may still fit
            for row in islice(rows, MAX_TITLE_LINES + 1):
                complete, count = columns.count_roles(row)
                if complete:
                    return Header(row, separator, rows.line_num)
                # Words set apart by spaces are a title as often as a header.
                if (count, len(row)) > most and separator != " ":
                    best, most = Header(row, separator, rows.line_num), (count, len(row))
    return best


def is_table_of_outcomes(text: str) -> bool:
    """Whether some row names two roles, which a map's S alone does not."""
    return OUTCOMES.count_roles(find_header(text, OUTCOMES).titles)[1] > 1


def plain_title(title: str) -> str:
    """A title without case, spaces, punctuation or a unit in brackets."""
    title = title[:100].lower().replace("′", "'").replace("’", "'")
    return re.sub(r"(?<=\S)\s*[(\[].*[)\]]\s*$|[^\w']|_", "", title)


def _loose(title: str) -> str:
    return re.sub(r"[\s_]", "", unicodedata.normalize("NFC", title).casefold())


def _find(place: str, title: str, titles: Sequence[str]) -> int:
    exact = [at for at, other in enumerate(titles) if other.strip() == title]
    matches = exact or [at for at, other in enumerate(titles) if _loose(other) == _loose(title)]
    if len(matches) != 1:
        raise InputError(
            f"{place}: {len(matches) or 'no'} columns are titled {title!r} (found {_listed(titles)}); "
            "give the title of one."
        )
    return matches[0]


def _following(title: str, titles: Sequence[str]) -> list[int]:
    """The columns such as next_stock, which hold the next value of the column stock."""
    pattern = "(next|new){0}|{0}(next|')".format(re.escape(plain_title(title)))
    return [at for at, other in enumerate(titles) if re.fullmatch(pattern, plain_title(other))]


def _listed(titles: Sequence[str]) -> str:
    return ", ".join(repr(title[:30]) for title in titles[:12]) or "none"
