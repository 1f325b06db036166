"""The belief optimum, as every report on hidden state shows it."""

import math
from typing import Any

from tdlab.learning.scoring.attainable import Attainable, attainable
from tdlab.problems import Problem
from tdlab.views.render.document import Shown, share
from tdlab.views.units import Units


def between(units: Units, low: float, high: float, digits: int = 4) -> Shown:
    """One number, if the two ends look the same."""
    ends = [units.amount(end, digits).text for end in (low, high)][:: units.sign]
    return Shown({"low": low, "high": high}, " to ".join(dict.fromkeys(ends)))


def share_attained(bounds: Attainable, value: float) -> Shown:
    low, high = bounds.shares(value)
    texts = [share(end).text for end in ((low,) if bounds.proved else (low, high))]
    return Shown({"low": low, "high": high}, " to ".join(dict.fromkeys(texts)))


def belief_facts(problem: Problem, value: float | None = None, whose: str = "") -> dict[Any, Any]:
    """The bounds, and the share of the attainable that `value` is."""
    if (bounds := attainable(problem)) is None:
        return {}
    units = Units.of(problem)
    text = f"{between(units, *bounds.interval, 6).text}, the best that any agent can do"
    facts = {"Belief optimum": Shown({"low": bounds.low, "high": bounds.high}, text)}
    if value is not None and not math.isnan(bounds.shares(value)[0]):
        attained, blind = share_attained(bounds, value), units.amount(bounds.blind).text
        text = f"{attained.text}{whose}, counting from a blind policy's {blind}"
        facts["Share of the attainable"] = attained._replace(text=text)
    return facts


def belief_clause(problem: Problem, value: float) -> str:
    """To end a report's opening sentence, or nothing where there are no bounds."""
    if (bounds := attainable(problem)) is None:
        return ""
    optimum = between(Units.of(problem), *bounds.interval).text
    if math.isnan(bounds.shares(value)[0]):
        return f"; the belief optimum is {optimum}"
    attained = share_attained(bounds, value).text
    return f"; that is {attained} of the attainable, the belief optimum being {optimum}"
