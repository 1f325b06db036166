"""The exact lines that are drawn beside the curves of a training or a comparison."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from tdlab.agents.agent import Agent
from tdlab.agents.policies.tabular_policy import Policy
from tdlab.exact.evaluation.evaluate import evaluate
from tdlab.exact.evaluation.finite_horizon import MAX_HORIZON
from tdlab.learning.scoring.attainable import attainable
from tdlab.learning.scoring.reference_values import Best, References
from tdlab.learning.scoring.scorecard import Scorecard
from tdlab.problems.model import Model
from tdlab.views.plots.draw_curves import Level

if TYPE_CHECKING:
    from tdlab.experiments.comparison import Comparison


def result_levels(card: Scorecard, score: str) -> list[Level]:
    """Each is scored as the curve is: by that `score` of an Evaluation, within the curve's time limit."""
    if not (card.model and card.exact):
        return []
    result, limit = card.result, card.result.budget.max_steps
    if followed := result.followed:
        return [_level(card.model, followed, "the policy followed", score, limit)]
    return _best_levels(card.references, [result.agent], [card.epsilon or 0], score, limit)


def comparison_levels(comparison: "Comparison", shown: Sequence[int], score: str) -> list[Level]:
    agents, epsilons = (comparison.agents[row] for row in shown), comparison.exact_epsilons(list(shown))
    return _best_levels(comparison.references, agents, epsilons, score, comparison.budget.max_steps)


def greedy_levels(references: References, agents: Iterable[Agent]) -> list[Level]:
    """What `solve` gives, for the curves of the greedy policies' scores."""
    levels = [Level(best.score, label) for label, best in _best_greedy(references, agents).items()]
    if bounds := references.model and attainable(references.model):
        levels.append(Level(bounds.low, "belief optimum" if bounds.proved else "belief optimum, at least"))
    return levels


def _best_levels(
    references: References, agents: Iterable[Agent], epsilons: Iterable[float], score: str, limit: int | None
) -> list[Level]:
    model = references.model
    if model is None:
        return []
    policies = {label: best.policy for label, best in _best_greedy(references, agents).items()}
    for epsilon in epsilons:
        if epsilon and (solution := references.solution(epsilon)):
            policies[f"best policy at ε = {epsilon:.3g}"] = solution.policy
    # The best by its value need not be the best on this axis.
    discount = f" for γ = {model.gamma:g}" if model.gamma < 1 else ""
    return [_level(model, policy, label + discount, score, limit) for label, policy in policies.items()]


def _level(model: Model, policy: Policy, label: str, score: str, limit: int | None) -> Level:
    limit = limit and min(limit, MAX_HORIZON)
    within = f", within {limit:,} steps" if limit else ""
    return Level(getattr(evaluate(model, policy, limit), score), label + within)


def _best_greedy(references: References, agents: Iterable[Agent]) -> dict[str, Best]:
    found = {}
    for best in filter(None, map(references.greedy, agents)):
        rows, label = best.policy.rows, "optimal policy"
        if references.model and references.model.hidden:
            memory = f"memory-{rows.memory} policy{' with actions' if rows.remember_actions else ''}"
            memory = f"{rows.bits}-bit {memory.removeprefix('memory-1 ')}" if rows.bits else memory
            label = f"best deterministic {memory}" if best.proved else f"{memory} from a short search"
        found[label] = best
    return found
