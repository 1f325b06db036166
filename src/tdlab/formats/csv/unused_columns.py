"""Roles that a table leaves unfilled. Where an unused column could fill one, the user has to say."""

from collections.abc import Callable
from difflib import get_close_matches

import numpy as np

from tdlab.errors import InputError
from tdlab.formats.csv import cell_parsing
from tdlab.formats.csv.headers import column_option, plain_title
from tdlab.formats.csv.typed_columns import Sheet
from tdlab.support.arrays import Bools, Floats

_MEANINGS = {
    "terminated": "mark the endings, by 1 or true",
    "truncated": "mark where the record is cut",
    "revenue": "be the revenue",
    "cost": "be the cost",
    "probability": "be the probability",
    "next_state": "be the next state",
    "time": "give the order of the steps",
    "unit": "tell apart separate records, as of machines or patients",
}


def refuse_if_unused_fits(sheet: Sheet, role: str, fits: Callable[[int], bool]) -> None:
    """`fits` says whether the column at a position could fill the role and so change the answer."""
    if role in sheet or role in sheet.columns.given:
        return
    for at in filter(fits, sheet.unused):
        raise InputError(
            f"{sheet.source} has no {role} column, but {sheet.titles[at]!r} could {_MEANINGS[role]}. "
            f"If so, give {column_option(role, sheet.titles[at])}; if not, {column_option(role, None)}."
        )


def holds_numbers(sheet: Sheet, at: int) -> bool:
    """Whether a column has a number in every row, not all 0, and does more than count the rows."""
    series = sheet.series(at)
    if sheet.blank(at).any() or series.dtype.kind in "bM":
        return False
    if series.dtype.kind in "iuf":
        values = series.to_numpy(np.float64)
    else:
        values = np.array([cell_parsing.number(cell, ".") for cell in series.head(1000)])
    counts_rows = len(values) > 2 and values[0] in (0, 1) and (np.diff(values) == 1).all()
    return bool(np.isfinite(values).all() and values.any() and not counts_rows)


def read_flags(sheet: Sheet, role: str) -> Bools:
    def fits(at: int) -> bool:
        if sheet.series(at).head(1000).astype(str).nunique() > 8:
            return False
        truths = {cell_parsing.truth(cell) for cell in sheet.distinct(at)[1][:-1]}
        truths |= {False} if sheet.blank(at).any() else set()
        misspelt = get_close_matches(plain_title(sheet.titles[at]), [role], 1, 0.8)
        return truths == {True, False} or (truths == {True} and bool(misspelt))

    refuse_if_unused_fits(sheet, role, fits)
    return sheet.flags(role)


def gives_costs(sheet: Sheet) -> bool:
    """Whether the rewards, once read, are the negatives of costs."""
    return "cost" in sheet and "revenue" not in sheet and "reward" not in sheet


def read_rewards(sheet: Sheet) -> Floats:
    """The column of rewards, or else the revenue less the cost."""
    amounts = {"reward", "revenue", "cost"}.intersection(sheet.positions)
    given = amounts.intersection(sheet.columns.given)
    # The columns that the user chose come before those that were found by their titles.
    if "reward" in given:
        for role in amounts - given:
            del sheet.positions[role]
    elif given:
        sheet.positions.pop("reward", None)
    gross = [role for role in ("revenue", "cost") if role in sheet]
    if not gross and "reward" not in sheet:
        raise InputError(
            f"{sheet.source} has no 'reward' or 'cost' column; add one, or say which it is, as in "
            f"{column_option('reward', sheet.titles[sheet.unused[0]] if sheet.unused else 'TITLE')}."
        )
    if not gross:
        return sheet.numbers("reward")
    revenue, cost = (sheet.numbers(role) if role in sheet else 0.0 for role in ("revenue", "cost"))
    net: Floats = np.subtract(revenue, cost)
    if "reward" in sheet:
        if not np.allclose(sheet.numbers("reward"), net):
            reward, other = sheet.title("reward"), sheet.title(gross[-1])
            raise InputError(
                f"{sheet.source} has both {reward!r} and {other!r}. If {reward!r} is the net amount, give "
                f"{column_option('reward', reward)}; otherwise {column_option('revenue', reward)}."
            )
        return sheet.numbers("reward")
    for role in ("revenue", "cost"):
        refuse_if_unused_fits(sheet, role, lambda at: holds_numbers(sheet, at))
    if len(gross) == 2:
        sheet.remarks.append(f"The reward is {sheet.title('revenue')!r} less {sheet.title('cost')!r}.")
    elif "cost" in sheet:
        sheet.remarks.append("The table gives costs, so the rewards are their negatives.")
    return net
