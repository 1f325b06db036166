"""Is aliasing hurting, and would memory help?"""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

from tdlab.errors import InputError, check_count
from tdlab.exact.evaluation.align_policy import PolicyLike
from tdlab.exact.linalg.csr import TIED
from tdlab.exact.pomdp.aliasing import Conflict, Discrepancy, conflicts, lambda_discrepancy
from tdlab.exact.pomdp.histories import MAX_MEMORY, histories
from tdlab.exact.pomdp.policy_search import DEFAULT_SECONDS, BestDeterministic, best_deterministic
from tdlab.exact.solving import solve
from tdlab.jit.clock import Clock
from tdlab.problems.model import Model

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from tdlab.views.render.document import Report

_FEW_PAIRS = 3_000
"""A search over so few pairs of a history and a state is set up in no time."""
_NEARLY_ALL = 0.9
"""The shortest memory that brings this share of the best gain is the one advised."""
_WORTHWHILE = 0.1
"""A memory that closes less of the gap than this is not advised."""


@dataclass(frozen=True, eq=False, repr=False)
class Diagnosis:
    """What hidden state costs on one model."""

    model: Model
    conflicts: tuple[Conflict, ...]
    """The observations whose states want different actions, the costliest first."""
    best: tuple[BestDeterministic, ...]
    """The best deterministic policy with memory 1, 2 and so on. Empty where nothing is hidden."""
    full_state_value: float
    """The optimum of an agent that sees the state. No memory can do better."""
    discrepancy: Discrepancy | None
    """None where the policy's values are not finite."""
    uniform: bool
    """Whether the discrepancy is under the uniform policy."""
    notes: tuple[str, ...] = ()

    def __repr__(self) -> str:
        return repr(self.report())

    def _repr_html_(self) -> str:
        return self.report()._repr_html_()

    def report(self) -> "Report":
        """To print, or to take `to_dict()` or `to_json()` of."""
        from tdlab.views.reports.diagnosis_report import diagnosis_report

        return diagnosis_report(self)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw a grid's look-alike cells, with the action that each wants."""
        from tdlab.views.plots.aliasing_map import plot_lookalikes

        return plot_lookalikes(self, ax)

    def share_closed(self, best: BestDeterministic) -> float:
        """How much of the gap from memory 1 to the full state `best` closes. NaN without a finite gap."""
        gap = self.full_state_value - self.best[0].value
        if not math.isfinite(gap) or not self._exceeds(self.full_state_value, self.best[0].value):
            return math.nan
        if not self._exceeds(self.full_state_value, best.value):
            return 1.0
        return (
            (best.value - self.best[0].value) / gap if self._exceeds(best.value, self.best[0].value) else 0.0
        )

    @property
    def advice(self) -> str:
        """One sentence, which claims no more than was proved."""
        if not self.model.hidden:
            return "Nothing is hidden, so memory cannot raise the optimum: keep memory 1."
        if not math.isfinite(self.full_state_value):
            return (
                f"Even with the full state the value is {self.full_state_value:+g}, so there is no gap to "
                "measure: give a gamma below 1."
            )
        if not self._exceeds(self.full_state_value, self.best[0].value):
            return f"Aliasing costs nothing, since a {self._shortest} matches the full state: keep memory 1."
        return f"{self._harm()}, {self._remedy()}."

    @property
    def remember_actions(self) -> bool:
        return any(best.policy.rows.remember_actions for best in self.best)

    @property
    def _shortest(self) -> str:
        return "policy with memory 1 and the last action" if self.remember_actions else "memoryless policy"

    def _exceeds(self, value: float, other: float) -> bool:
        sizes = [abs(size) for size in (value, other, self.full_state_value) if math.isfinite(size)]
        return value > other + 2 * TIED * max(sizes)

    def _harm(self) -> str:
        first, policy = self.best[0], f"deterministic {self._shortest}"
        least, most = self.full_state_value - first.upper_bound, self.full_state_value - first.value
        if math.isinf(most):
            found = "" if first.proved else " that was found"
            return f"With aliasing, every {policy}{found} can go on losing for ever"
        if first.proved:
            return f"Aliasing costs the best {policy} {most:.3g} in value"
        if self._exceeds(self.full_state_value, first.upper_bound):
            return f"Aliasing costs the best {policy} {least:.3g} to {most:.3g} in value"
        return f"Aliasing may cost the best {policy} up to {most:.3g} in value"

    def _remedy(self) -> str:
        first, last = self.best[0], self.best[-1]
        if last is first:
            return "and no longer memory was searched" + ("" if self.notes else ": try one")
        further = f"more memory{'' if self.remember_actions else ', remembered actions'} or a better sensor"
        if not last.proved:
            further = f"more seconds, {further}"
        if not self._exceeds(last.value, first.value):
            if last.proved:
                return f"and memory up to {last.memory} wins none of that back: try {further}"
            return f"and the search found nothing better with memory up to {last.memory}: try {further}"
        if self.share_closed(last) < _WORTHWHILE:
            return f"and {self._gain(last)}: try {further}"
        if math.isinf(first.value):
            enough = next(best for best in self.best if math.isfinite(best.value))
            gain = f"one with memory {enough.memory} cannot"
        else:
            wanted = _NEARLY_ALL * self.share_closed(last)
            enough = next(best for best in self.best if self.share_closed(best) >= wanted)
            gain = self._gain(enough)
        certain = self._exceeds(enough.value, first.upper_bound)
        return f"and {gain}: {'use' if certain else 'try'} memory {enough.memory}"

    def _gain(self, best: BestDeterministic) -> str:
        percent = min(round(100 * self.share_closed(best)), 99)
        share = f"about {percent}%" if percent else "under 1%"
        if self.share_closed(best) == 1:
            share = "all"
        subject = f"{'' if best.proved else 'the best found with '}memory {best.memory}"
        if self.best[0].proved:
            return f"{subject} wins back {share} of that"
        return f"{subject} closes {share} of the gap left by the best found with memory 1"


def diagnose(
    model: Model,
    policy: PolicyLike | None = None,
    memory: int = 3,
    remember_actions: bool = False,
    seconds: float = DEFAULT_SECONDS,
) -> Diagnosis:
    """Measure what aliasing costs, with every memory from 1 to `memory`, in about `seconds`.

    The λ-discrepancy is that of `policy`, by default the uniform one. What would not fit the time is left
    out, with a note, except for solving the model and scoring one memoryless policy.
    """
    memory, clock = check_count("memory", memory, 1, MAX_MEMORY), Clock(seconds)
    full_state = solve(model.fully_observed())
    if not model.hidden:
        return Diagnosis(model, (), (), full_state.value, lambda_discrepancy(model, policy), policy is None)
    solving = clock.spent
    best, notes = [best_deterministic(model, 1, remember_actions, 0, None, full_state)], []
    per_pair = (clock.spent - solving) / _n_pairs(model, 1, remember_actions)

    def fits(pairs: int) -> bool:
        return pairs < _FEW_PAIRS or 2 * per_pair * pairs < clock.left

    discrepancy = None
    if policy is not None or fits(2 * _n_pairs(model, 1, False)):
        discrepancy = lambda_discrepancy(model, policy)
    else:
        notes.append("There was no time for the λ-discrepancy.")
    found = conflicts(model, full_state, max(clock.left / 3, 0.25) - 4 * solving)
    for length in range(1, memory + 1):
        try:
            if length > 1 and not (
                fits(_n_pairs(model, length - 1, remember_actions))
                and fits(_n_pairs(model, length, remember_actions))
            ):
                notes.append(f"There was no time to search memory {length}; give more seconds.")
                break
            share = clock.left / (memory + 1 - length)
            best.append(best_deterministic(model, length, remember_actions, share, best[-1], full_state))
        except InputError:
            notes.append(f"Memory {length} has too many histories to search.")
            break
    return Diagnosis(
        model, tuple(found), tuple(best[1:]), full_state.value, discrepancy, policy is None, tuple(notes)
    )


def _n_pairs(model: Model, memory: int, remember_actions: bool) -> int:
    return max(histories(model, memory, remember_actions).n_pairs, default=model.n_states)
