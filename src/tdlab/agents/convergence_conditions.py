"""Whether an agent's schedules meet the conditions under which SARSA provably converges to Q*.

The conditions are those of Singh, Jaakkola, Littman and Szepesvári (2000), for one-step tables.
"""

from typing import Literal, NamedTuple

from tdlab.agents.schedules import ByVisits, Function, Inverse, Schedule


class Condition(NamedTuple):
    verdict: Literal["met", "violated", "not guaranteed"]
    reason: str


class Convergence(NamedTuple):
    robbins_monro: Condition
    """Σα = ∞ and Σα² < ∞, over the visits to each pair."""
    greedy_in_the_limit: Condition
    infinite_exploration: Condition
    """Every action is tried infinitely often in every state that is visited infinitely often."""

    def __str__(self) -> str:
        names = ("Robbins-Monro", "greedy in the limit", "infinite exploration")
        return "\n".join(
            f"{name}: {verdict} ({reason})" for name, (verdict, reason) in zip(names, self, strict=True)
        )


def check_schedules(alpha: Schedule, exploration: Schedule, softmax: bool) -> Convergence:
    unknown = Condition("not guaranteed", "tdlab cannot tell where a function is heading")
    robbins_monro = unknown if isinstance(alpha, Function) else _robbins_monro(alpha)
    if isinstance(exploration, Function):
        return Convergence(robbins_monro, unknown, unknown)
    symbol = "the temperature" if softmax else "ε"
    floor = _limit(exploration)
    greedy = (
        Condition("violated", f"{symbol} stays at {floor:g}")
        if floor
        else Condition("met", f"{symbol} tends to 0")
    )
    return Convergence(robbins_monro, greedy, _infinite_exploration(exploration, symbol, softmax))


def _limit(schedule: Schedule) -> float:
    return 0.0 if isinstance(schedule, ByVisits) else schedule.numbers().end


def _robbins_monro(alpha: Schedule) -> Condition:
    if _limit(alpha):
        return Condition("violated", f"α stays at {_limit(alpha):g}, so Σα² = ∞ and the noise never dies")
    if isinstance(alpha, ByVisits) and alpha.power <= 0.5:
        return Condition("violated", "Σα² = ∞ for a power of 1/2 or less")
    if isinstance(alpha, ByVisits) and alpha.power <= 1:
        return Condition("met", "Σα = ∞ and Σα² < ∞ for each pair that is visited for ever")
    if isinstance(alpha, Inverse) and alpha.start:
        return Condition(
            "not guaranteed", "α falls with the clock, so a rarely visited pair may get a finite Σα"
        )
    return Condition("violated", "Σα is finite, so learning stops")


def _infinite_exploration(exploration: Schedule, symbol: str, softmax: bool) -> Condition:
    if _limit(exploration):
        return Condition("met", f"{symbol} stays above 0")
    if softmax:
        return Condition("violated", "the temperature falls faster than 1/log n")
    if isinstance(exploration, ByVisits) and exploration.power <= 1:
        return Condition("met", "Σε = ∞ over the visits to each state")
    if isinstance(exploration, Inverse) and exploration.start:
        return Condition(
            "not guaranteed", "ε falls with the clock, so a rarely visited state may get a finite Σε"
        )
    return Condition("violated", "Σε is finite, so exploring stops")
