"""The exact lines that are drawn beside the curves of a training or a comparison."""

from collections.abc import Iterable

from tdlab.agents.agent import Agent
from tdlab.agents.policies.tabular_policy import Policy
from tdlab.exact.evaluation.evaluate import evaluate
from tdlab.exact.evaluation.finite_horizon import MAX_HORIZON
from tdlab.learning.scoring.reference_values import Targets
from tdlab.problems.model import Model
from tdlab.views.plots.draw_curves import Level


def curve_levels(
    targets: Targets, agents: Iterable[Agent], epsilons: Iterable[float], score: str, limit: int | None
) -> list[Level]:
    """The best policies, each by the `score` of an Evaluation that matches the curve."""
    model = targets.model
    if model is None:
        return []
    policies = {label: policy for label, (policy, _) in _best_greedy(targets, agents).items()}
    for epsilon in epsilons:
        if epsilon and (best := targets.solution(epsilon)):
            policies[f"best policy at ε = {epsilon:.3g}"] = best.policy
    # The best by its value need not be the best on this axis.
    discount = f" for γ = {model.gamma:g}" if model.gamma < 1 else ""
    return [policy_level(model, policy, label + discount, score, limit) for label, policy in policies.items()]


def policy_level(model: Model, policy: Policy, label: str, score: str, limit: int | None) -> Level:
    limit = limit and min(limit, MAX_HORIZON)
    within = f", within {limit:,} steps" if limit else ""
    return Level(getattr(evaluate(model, policy, limit), score), label + within)


def value_levels(targets: Targets, agents: Iterable[Agent]) -> list[Level]:
    """What `solve` gives, for the curves of the greedy policies' values."""
    return [Level(value, label) for label, (_, value) in _best_greedy(targets, agents).items()]


def _best_greedy(targets: Targets, agents: Iterable[Agent]) -> dict[str, tuple[Policy, float]]:
    if optimum := targets.solution(0):
        return {"optimal policy": (optimum.policy, optimum.value)}
    found = {}
    for agent in agents:
        if best := targets.deterministic(agent):
            memory = f"memory-{agent.memory} policy{' with actions' if agent.remember_actions else ''}"
            found[f"best deterministic {memory}{'' if best.proved else ' found'}"] = best.policy, best.value
    return found
