"""The phrases from which a report's opening sentence is made."""

import numpy as np

from tdlab.learning.scoring.reference_values import reaches
from tdlab.problems import Problem
from tdlab.problems.model import Model
from tdlab.views.render.document import Block, Shown, number, share
from tdlab.views.units import Units

Findings = tuple[str, list[Block]]
"""A clause that gives the answer, and the figures behind it."""


def gap(value: float, best: float) -> Shown:
    """How far `value` falls short of `best`. Between equal infinities there is no saying."""
    short = 0.0 if np.isfinite(best) and reaches(np.array(value), best) else float(best) - float(value)
    relative = f" ({share(short / abs(best)).text})" if 0 < short < abs(best) else ""
    return Shown(short, number(short, 3) + relative)


def scoring(units: Units, score: float, measure: str = "value", digits: int = 4) -> str:
    """Such as "is worth -17", or "earns 2.5 a step"."""
    amount = units.amount(score, digits).text
    if measure != "value":
        return units.words(f"earns {amount} a step")
    endless = f"can go on {'gaining' if score > 0 else 'losing'} for ever, so it " if np.isinf(score) else ""
    return units.words(f"{endless}is worth {amount}")


def against(units: Units, score: float, best: float, name: str = "the optimum") -> str:
    """Such as "which is 4 (30.8%) short of the optimum (-13)"."""
    amount = units.amount(best).text
    if np.isinf(best) or np.isinf(score):
        return f"where {name} is {amount}"
    if reaches(np.array(score), best):
        return f"which matches {name}" if reaches(np.array(best), score) else f"which beats {name} ({amount})"
    return f"which is {gap(score, best).text} {units.words('short of')} {name} ({amount})"


def sentence(problem: Problem, words: str) -> str:
    """A goal that cannot be reached comes before any score. A label that opens it keeps its case."""
    if has_unreachable_goal(problem):
        words = f"the goal cannot be reached from the start: {words}"
    return f"{words[0].upper()}{words[1:]}." if words.startswith(("the ", "in ", "while ")) else f"{words}."


def has_unreachable_goal(problem: Problem) -> bool:
    if not (isinstance(problem, Model) and (grid := problem.grid) and grid.goals.any()):
        return False
    arrivals = problem.outcomes.next_state[problem.reachable[problem.outcomes.pair // problem.n_actions]]
    return not np.isin(grid.states[grid.goals], arrivals).any()
