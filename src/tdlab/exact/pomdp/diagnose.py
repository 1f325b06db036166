"""Is aliasing hurting, how much of the loss can be recovered, and by what?"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

from tdlab.errors import check_count, check_flag
from tdlab.exact.evaluation.align_policy import PolicyLike
from tdlab.exact.pomdp.advice import advise
from tdlab.exact.pomdp.aliasing import Conflict, Discrepancy, conflicts, lambda_discrepancy
from tdlab.exact.pomdp.belief.optimum import BeliefOptimum, try_belief_optimum
from tdlab.exact.pomdp.belief.search import PRECISION
from tdlab.exact.pomdp.histories import MAX_MEMORY
from tdlab.exact.pomdp.policy_search import DEFAULT_SECONDS, BestPolicy
from tdlab.exact.pomdp.remedies import Remedy, RemedySearch, simplest_first
from tdlab.exact.pomdp.score import negligible
from tdlab.exact.solving import Solution, solve
from tdlab.jit.clock import Clock
from tdlab.problems.model import Model

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from tdlab.views.render.document import Report


@dataclass(frozen=True, eq=False, repr=False)
class Diagnosis:
    """What hidden state costs on one model. A *score* is a value or, if `per_step`, a reward per step."""

    model: Model
    full_state: Solution
    discrepancy: Discrepancy | None
    """None where the policy's values are not finite, or there was no time."""
    uniform: bool
    """Whether the discrepancy is under the uniform policy."""
    remember_actions: bool = False
    conflicts: tuple[Conflict, ...] = ()
    """The observations whose states want different actions, the costliest first."""
    belief: BeliefOptimum | None = None
    """Bounds on what any agent can earn."""
    remedies: Mapping[Remedy, BestPolicy] = field(default_factory=dict)
    """The best policy found with each, the simplest first. The first is no remedy at all."""
    left_out: tuple[str, ...] = ()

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

    @property
    def advice(self) -> str:
        return advise(self)

    @property
    def notes(self) -> tuple[str, ...]:
        left_out = f"Left out, for want of time or room: {', '.join(self.left_out)}."
        return (*self.model.notes, *[left_out] * bool(self.left_out))

    @property
    def best(self) -> tuple[BestPolicy, ...]:
        """The best deterministic policy with memory 1, 2 and so on."""
        remedies, actions = self.remedies.items(), self.remember_actions
        return tuple(best for remedy, best in remedies if remedy == Remedy(remedy.memory, actions))

    @property
    def full_state_value(self) -> float:
        return self.full_state.value

    @property
    def per_step(self) -> bool:
        """Whether values are infinite because the problem never ends."""
        return self.full_state.relative

    @property
    def full_state_score(self) -> float:
        return self.full_state.reward_per_step if self.per_step else self.full_state.value

    def scores(self, remedy: Remedy) -> tuple[float, float]:
        """The score of the best policy found with a remedy, and a bound on all of them."""
        best = self.remedies[remedy]
        bound = best.upper_bound
        if self.per_step:
            bound = math.inf if best.reward_per_step_bound is None else best.reward_per_step_bound
            bound = min(best.score.gain if best.proved else bound, self.full_state_score)
        return best.score.gain if self.per_step else best.value, bound

    @property
    def attainable(self) -> tuple[float, float]:
        """Bounds on the best score of any agent that does not see the state."""
        found = max((self.scores(remedy)[0] for remedy in self.remedies), default=self.full_state_score)
        if self.belief is None:
            return found, self.full_state_score
        return max(found, self.belief.value), self.belief.upper_bound

    @property
    def unavoidable_loss(self) -> tuple[float, float]:
        """Bounds on what no agent can recover: from the full state down to the belief optimum."""
        low, high = self.attainable
        return self._excess(self.full_state_score, high), self._excess(self.full_state_score, low)

    @property
    def recoverable_loss(self) -> tuple[float, float]:
        """Bounds on what memory can: from there down to the best deterministic memoryless policy."""
        low, high = self.attainable
        found, bound = self.scores(Remedy()) if self.remedies else self.attainable
        return self._excess(low, bound), self._excess(high, found)

    def share_recovered(self, remedy: Remedy) -> float:
        """Of the most that may be recoverable. NaN if that is nothing, or infinite."""
        score, most = self.scores(remedy)[0], self.recoverable_loss[1]
        if not 0 < most < math.inf:
            return math.nan
        gained = self._excess(score, self.scores(Remedy())[0])
        return gained / most if self.exceeds(self.attainable[1], score) else 1.0

    def exceeds(self, score: float, other: float, margin: float = 2) -> bool:
        """By more than the precision of the belief optimum."""
        sizes = [abs(size) for size in (score, other) if math.isfinite(size)]
        return score > other + margin * (PRECISION * max(sizes, default=0) + self._negligible)

    @cached_property
    def _negligible(self) -> float:
        return negligible(self.model)

    def _excess(self, score: float, other: float) -> float:
        return score - other if self.exceeds(score, other) else 0.0


def diagnose(
    model: Model,
    policy: PolicyLike | None = None,
    memory: int = 3,
    remember_actions: bool = False,
    seconds: float = DEFAULT_SECONDS,
) -> Diagnosis:
    """Measure what aliasing costs, and try the remedies with up to `memory` observations, in `seconds`.

    The λ-discrepancy is that of `policy`, by default the uniform one. What would not fit the time is left
    out, with a note, except for solving the model and scoring one memoryless policy.
    """
    memory, clock = check_count("memory", memory, 1, MAX_MEMORY), Clock(seconds)
    remedies = [Remedy(), *simplest_first(memory, check_flag("remember_actions", remember_actions))]
    full_state = solve(model.fully_observed())
    if not model.hidden:
        return Diagnosis(model, full_state, lambda_discrepancy(model, policy), policy is None)
    solving = clock.spent
    search = RemedySearch(model, full_state, clock)
    discrepancy, belief = None, None
    if policy is not None or search.has_time_for(2):
        discrepancy = lambda_discrepancy(model, policy)
    else:
        search.left_out.append("the λ-discrepancy")
    # Forcing an action can trap the agent, and such a model can take twenty times as long to solve.
    found = conflicts(model, full_state, max(clock.left / 4 - 20 * solving, 0.25 * (model.n_states < 1000)))
    if search.has_time_for(2 * model.n_actions):
        belief = try_belief_optimum(model, clock.left / 4, full_state)
    else:
        search.left_out.append("the belief optimum")
    if math.isfinite(full_state.value) or full_state.relative:
        for place, remedy in enumerate(remedies):
            search.add(remedy, min(clock.left / (len(remedies) - place), seconds / 4), belief)
    return Diagnosis(
        model,
        full_state,
        discrepancy,
        policy is None,
        remember_actions,
        tuple(found),
        belief,
        search.found,
        tuple(search.left_out),
    )
