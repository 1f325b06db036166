"""Amounts in the user's own terms: as rewards or, where the problem was given in costs, as costs."""

import re
from typing import Any, NamedTuple

from tdlab.experiments.statistics import summarise
from tdlab.support.arrays import Floats
from tdlab.views.render.document import Shown, estimate, number

_AS_COSTS = {
    "discounted return": "discounted cost",
    "plain return": "total cost",
    "return per episode": "cost per episode",
    "return": "total cost",
    "reward": "cost",
    "value": "cost",
    "values": "costs",
    "is worth": "costs",
    "earned": "cost",
    "earns": "costs",
    "short of": "above",
    "upper bound": "lower bound",
    "exceeds": "costs less than",
    "higher": "lower",
}
_WORDS = re.compile(rf"\b({'|'.join(_AS_COSTS)})\b", re.IGNORECASE)


class Units(NamedTuple):
    """Only what a reader sees changes. JSON keeps its keys, and its numbers are always rewards."""

    costs: bool

    @classmethod
    def of(cls, problem: object) -> "Units":
        return cls(getattr(problem, "costs", False))

    @property
    def sign(self) -> int:
        return -1 if self.costs else 1

    def words(self, text: str) -> str:
        """For tdlab's own text, never the user's."""

        def as_cost(match: re.Match[str]) -> str:
            words = _AS_COSTS[match[0].lower()]
            return words.capitalize() if match[0][0].isupper() else words

        return _WORDS.sub(as_cost, text) if self.costs else text

    def label(self, text: str) -> Any:
        """Of a column or a fact."""
        return Shown(text, self.words(text)) if self.costs else text

    def amount(self, value: float, digits: int = 4) -> Shown:
        return Shown(value, number(self.sign * value, digits))

    def estimate(self, mean: float, low: float, high: float) -> Shown:
        return Shown(estimate(mean, low, high).value, estimate(self.sign * mean, low, high).text)

    def mean(self, samples: Floats) -> Shown:
        """With its 95% interval."""
        summary = summarise(samples)
        return self.estimate(summary.mean, summary.low, summary.high)


REWARDS = Units(costs=False)
"""Also for what is no amount at all, such as an episode's length."""
