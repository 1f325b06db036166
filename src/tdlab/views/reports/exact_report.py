"""Reports on what `solve` and `evaluate` give, and on a policy alone."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from tdlab.agents.policies.tabular_policy import Policy
from tdlab.exact.evaluation.evaluate import Evaluation, evaluate
from tdlab.exact.solving import Solution, solve
from tdlab.problems.model import Model
from tdlab.support.arrays import Floats
from tdlab.support.labels import as_text
from tdlab.views.plots.routes import has_route, route_blocks
from tdlab.views.render.document import Block, Facts, Report, Section, Shown, Table, counted, precise, share
from tdlab.views.reports.judgement import QUICK_OUTCOMES
from tdlab.views.reports.policy_section import gap, mean_over
from tdlab.views.reports.settings_section import describe_problem

if TYPE_CHECKING:
    from tdlab.agents.policies.linear_policy import TilePolicy
    from tdlab.exact.pomdp.policy_search import BestDeterministic
    from tdlab.learning.scoring.monte_carlo import Rollouts

MOST_LISTED = 30


def solution_report(solution: Solution) -> Report:
    model, epsilon = solution.model, solution.epsilon
    facts = _value(solution)
    if _is_quick(model):
        facts |= _behaviour(evaluate(model, solution.policy))
    route = route_blocks(model, {"Greedy actions" if epsilon else "An optimal policy": solution.actions})
    sections = [
        Section("At the start", [Facts(facts)], "solution"),
        Section("Route", route),
        Section("Policy", [] if route else _listed(solution.greedy_policy, solution.v, "state")),
        Section("Notes", [*model.notes, *solution.notes]),
    ]
    title = f"The best ε-greedy policy at ε = {epsilon:g}" if epsilon else "The optimal policy"
    return Report(f"{title} for {model.name}", sections, {"value": solution.value, "epsilon": epsilon})


def search_report(model: Model, best: "BestDeterministic") -> Report:
    facts = {
        "Problem": describe_problem(model),
        "Memory": best.memory,
        "Value": precise(best.value),
        "Proved": best.proved or Shown(False, "no, it is the best found; --seconds searches for longer"),
        "Upper bound": precise(best.upper_bound),
        "Fully observed optimum": precise(solve(model.fully_observed()).value),
        **_behaviour(evaluate(model, best.policy)),
    }
    sections = [
        Section("At the start", [Facts(facts)], "solution"),
        Section("Route", route_blocks(model, {"Where the policy goes": best.policy})),
        Section("Policy", _listed(best.policy)),
        Section("Notes", [*model.notes, "With hidden state, a stochastic policy may do better."]),
    ]
    return Report(f"The best deterministic policy for {model.name}", sections, {"value": best.value})


def evaluation_report(evaluation: Evaluation, name: str = "a policy") -> Report:
    model, horizon = evaluation.model, evaluation.horizon
    facts = _value(evaluation)
    notes = list(evaluation.notes)
    if horizon is None and _is_quick(model):
        best = solve(model.fully_observed()).value
        facts["Fully observed optimum" if model.hidden else "Optimum"] = precise(best)
        facts["Gap"] = gap(evaluation.value, best)
    if evaluation.limit_matters:
        facts["Value within limit"] = precise(evaluation.value_within_limit)
    policy = Policy(evaluation.rows, evaluation.probabilities)
    within = "" if horizon is None else f", within {counted(horizon, 'step')}"
    sections = [
        Section(f"Exact scores at the start{within}", [Facts(facts | _behaviour(evaluation))], "scores"),
        Section("Route", route_blocks(model, {"Likeliest actions": policy}) if has_route(policy) else []),
        Section("Notes", notes),
    ]
    data = {"value": evaluation.value, "exact": True, "horizon": horizon}
    return Report(f"{name} on {model.name}", sections, data)


def rollouts_report(played: "Rollouts", name: str = "a policy") -> Report:
    facts = {
        "Problem": describe_problem(played.problem),
        "Value": mean_over(played.discounted_returns),
        "Plain return": mean_over(played.returns),
        "Episode length": mean_over(played.lengths.astype(float)),
        "Chance of ending": share(played.ending_chance),
        "Reward per step": played.reward_per_step,
        "Episodes": len(played.returns),
        "Seed": Shown(played.seed, str(played.seed)),
    }
    sections = [
        Section("Estimated scores (mean ± 95% interval)", [Facts(facts)], "scores"),
        Section("Notes", played.notes),
    ]
    data = {"value": played.value, "exact": False, "horizon": played.horizon}
    return Report(f"{name} on {played.problem.name}", sections, data)


def policy_report(policy: "Policy | TilePolicy", name: str) -> Report:
    if not isinstance(policy, Policy):
        facts = Facts({"Features": str(policy.coder), "Actions": len(policy.coder.actions)})
        return Report(f"The policy in {name}", [Section("Summary", [facts])])
    rows = policy.rows
    sizes = {"Rows": len(rows), "Never visited": int(policy.unvisited.sum()), "Actions": len(rows.actions)}
    sections = [
        Section("Summary", [Facts({**sizes, "Memory": rows.memory})]),
        Section("Policy", _listed(policy)),
    ]
    return Report(f"The policy in {name}", sections)


def _value(answer: Solution | Evaluation) -> dict[str, Any]:
    facts = {"Problem": describe_problem(answer.model), "Value": precise(answer.value)}
    bound = precise(answer.error_bound, 2)
    return facts | {"Error bound": bound} if np.isfinite(answer.value) else facts


def _is_quick(model: Model) -> bool:
    """Whether answers that were not asked for cost little."""
    return len(model.outcomes.pair) <= QUICK_OUTCOMES


def _behaviour(evaluation: Evaluation) -> dict[str, Any]:
    if evaluation.model.continuing:
        return {"Reward per step": precise(evaluation.reward_per_step)}
    plain = {"Plain return": precise(evaluation.expected_return)} if evaluation.model.gamma < 1 else {}
    length = precise(evaluation.expected_steps, 6)
    return {**plain, "Chance of ending": share(evaluation.ending_chance), "Episode length": length}


def _listed(policy: Policy, values: Floats | None = None, noun: str = "observation") -> list[Block]:
    """The first rows of a policy, each with its likeliest actions."""
    whole, first = policy.rows, slice(MOST_LISTED)
    few = replace(whole, histories=whole.histories[first], legal=whole.legal[first])
    values = policy.v if values is None else values
    rows: list[list[Any]] = []
    for row, (text, chances) in enumerate(zip(few.texts, policy.probabilities[first], strict=True)):
        names = [as_text(whole.actions[int(a)]) for a in np.flatnonzero(np.isclose(chances, chances.max()))]
        action = Shown(names, " or ".join(names[:4]) + (" or ..." if len(names) > 4 else ""))
        rows.append([text, action, *([] if values is None else [precise(values[row], 6)])])
    columns = ["history" if whole.memory > 1 else noun, "action", "value"][: len(rows[0])]
    return [Table(columns, rows, "rows"), *_rest(len(whole), "row", "--save and `tdlab export`")]


def _rest(total: int, noun: str, how: str) -> list[Block]:
    more = total - MOST_LISTED
    return [f"... and {counted(more, f'more {noun}')}. For all of them, use {how}."] if more > 0 else []
