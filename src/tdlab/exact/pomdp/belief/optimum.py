"""The optimum of a POMDP: the most that any agent can earn without seeing the state."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from tdlab.agents.policies.belief_policy import BeliefPolicy
from tdlab.errors import InputError, check_number
from tdlab.exact.evaluation.evaluate import Evaluation
from tdlab.exact.linalg.csr import from_parts
from tdlab.exact.linalg.rounding import largest
from tdlab.exact.mdp.end_components import lasting
from tdlab.exact.mdp.matrices import mdp_matrices
from tdlab.exact.pomdp.belief.search import BeliefSearch
from tdlab.exact.pomdp.belief.unrolling import filter_of
from tdlab.exact.pomdp.histories import histories
from tdlab.exact.solving import Solution, solve
from tdlab.jit.clock import Clock
from tdlab.problems.model import Model
from tdlab.support.ragged import spread

if TYPE_CHECKING:
    from tdlab.views.render.document import Report


@dataclass(frozen=True, eq=False)
class BeliefOptimum:
    """Bounds on the best that any policy can do, whatever it remembers."""

    model: Model
    value: float
    """What `policy` is sure to earn from the start, in expectation."""
    upper_bound: float
    """No policy is worth more."""
    proved: bool
    """Whether the two agree to six digits."""
    policy: BeliefPolicy

    def __repr__(self) -> str:
        found = (
            f"{self.value:.6g}, proved" if self.proved else f"from {self.value:.6g} to {self.upper_bound:.6g}"
        )
        return f"<belief optimum of {self.model.name}: {found}>"

    def report(self) -> "Report":
        """What `tdlab solve` prints."""
        from tdlab.views.reports.exact_report import belief_report

        return belief_report(self)

    @property
    def notes(self) -> tuple[str, ...]:
        limit = self.model.time_limit
        return (
            *self.model.notes,
            *([f"The bounds ignore the time limit of {limit:,} steps."] if limit else []),
        )


def belief_optimum(
    model: Model, seconds: float = 10, tolerance: float = 0, full_state: Solution | None = None
) -> BeliefOptimum:
    """Narrow the bounds for `seconds`, or until they agree to six digits or to a given `tolerance`."""
    clock, tolerance = Clock(seconds), check_number("tolerance", tolerance, 0)
    full_state = full_state or solve(model.fully_observed())
    search = BeliefSearch(model, full_state, _uniform(full_state.model) if model.gamma == 1 else None)
    search.run(clock, tolerance)
    return BeliefOptimum(model, search.best.value, search.upper_bound, search.proved, _policy(model, search))


def try_belief_optimum(
    model: Model, seconds: float, full_state: Solution | None = None
) -> BeliefOptimum | None:
    """For a comparison that was not asked for: None where there are no bounds, or the model is too large."""
    try:
        return belief_optimum(model, seconds, 0, full_state)
    except InputError:
        return None


def _uniform(seen: Model) -> Evaluation:
    """Without a discount, greedy play keeps its promise only if going on for ever is never the better way."""
    mdp = mdp_matrices(seen)
    uniform = Evaluation(seen, histories(seen).rows.uniform)
    endless = lasting(mdp, mdp.legal.copy()) & seen.reachable[:, None]
    if (mdp.rewards[endless] >= 0).any() or not np.isfinite(uniform.v[seen.reachable]).all():
        raise InputError(
            f"{seen.name} has γ = 1 and need not end, so its belief optimum cannot be bounded; give a gamma "
            "below 1."
        )
    return uniform


def _policy(model: Model, search: BeliefSearch) -> BeliefPolicy:
    _, controller, alphas = search.best
    vector, state = spread(search.mdp.first, controller.block)
    kept = np.isfinite(alphas)
    # A start state that is listed twice has two copies with one value.
    _, entry = np.unique((vector * model.n_states + search.state[state])[kept], return_index=True)
    vector = vector[kept][entry]
    state = search.state[state][kept][entry]
    alphas = alphas[kept][entry]
    count = len(controller.block)
    vectors = from_parts(np.searchsorted(vector, np.arange(count + 1)), state, alphas, model.n_states)
    least = min(model.outcomes.reward.min(), 0)
    worst = least / (1 - model.gamma) if model.gamma < 1 else -1e30 * max(largest(alphas), 1)
    return BeliefPolicy(
        histories(model).rows, model.states, filter_of(model), vectors, controller.action, float(worst)
    )
