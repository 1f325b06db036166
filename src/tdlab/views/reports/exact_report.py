"""Reports on what `solve` and `evaluate` give."""

from typing import TYPE_CHECKING, Any

import numpy as np

from tdlab.agents.policies.tabular_policy import Policy
from tdlab.exact.evaluation.evaluate import Evaluation, evaluate
from tdlab.exact.evaluation.evaluate_plan import PlanEvaluation
from tdlab.exact.solving import Solution, solve
from tdlab.learning.scoring.reference_values import main_score
from tdlab.learning.scoring.scorecard import QUICK_OUTCOMES
from tdlab.problems.model import DEFAULT_MAX_STEPS, Model
from tdlab.views.render.document import Facts, Report, Section, Shown, counted, precise, share
from tdlab.views.reports.answers import against, gap, scoring, sentence
from tdlab.views.reports.belief_bounds import belief_clause, belief_facts, between
from tdlab.views.reports.policy_report import policy_rows
from tdlab.views.reports.route_section import has_route, route_blocks
from tdlab.views.reports.settings_section import describe_problem
from tdlab.views.units import REWARDS, Units

if TYPE_CHECKING:
    from tdlab.exact.pomdp.belief.optimum import BeliefOptimum
    from tdlab.exact.pomdp.policy_search import BestPolicy
    from tdlab.learning.scoring.monte_carlo import Rollouts


def solution_report(solution: Solution) -> Report:
    model, epsilon, units = solution.model, solution.epsilon, Units.of(solution.model)
    facts, (measure, score) = _value(solution, units), main_score(solution)
    title = f"the best ε-greedy policy at ε = {epsilon:g}" if epsilon else "the optimal policy"
    within = "" if solution.horizon is None else f" within {counted(solution.horizon, 'step')}"
    answer = f"{title} {scoring(units, score, measure, 6)}{within}"
    if _is_quick(model):
        evaluation = evaluate(model, solution.policy)
        facts |= _behaviour(evaluation, units)
        answer += _within_limit(evaluation, units)
    label = "Greedy actions" if epsilon else "An optimal policy"
    route = [] if within else route_blocks(model, {label: solution.actions})
    values = ("relative value", solution.bias) if solution.relative else ("value", solution.v)
    listed = policy_rows(solution.first_policy, units, "state", *values, ties=model.gamma < 1 or bool(within))
    sections = [
        Section("At the start", [Facts(facts)], "solution"),
        Section("Route", route),
        Section("First step" if within else "Policy", [] if route else listed, "policy"),
        Section("Notes", [*model.notes, *solution.notes]),
    ]
    data = {"value": solution.value, "epsilon": epsilon, "horizon": solution.horizon}
    return Report(f"T{title[1:]} for {model.name}{within}", sections, data, sentence(model, answer))


def search_report(best: "BestPolicy") -> Report:
    model, kind = best.model, "stochastic" if best.stochastic else "deterministic"
    units, evaluation = Units.of(model), evaluate(model, best.policy)
    optimum, (measure, score) = solve(model.fully_observed()), main_score(evaluation)
    bound = best.upper_bound if measure == "value" else best.reward_per_step_bound
    unproved = "a climb finds only local maxima" if best.stochastic else "--seconds searches for longer"
    route = [] if best.stochastic else route_blocks(model, {"Where the policy goes": best.policy})
    facts = {
        "Problem": describe_problem(model),
        "Memory": best.memory,
        units.label("Value"): units.amount(best.value, 10),
        "Proved": best.proved or Shown(False, f"no; {unproved}"),
        units.label("Upper bound"): units.amount(best.upper_bound if bound is None else bound, 8),
        **belief_facts(model, best.value),
        "Fully observed optimum": units.amount(main_score(optimum)[1], 10),
        **_behaviour(evaluation, units),
    }
    sections = [
        Section("At the start", [Facts(facts)], "solution"),
        Section("Route", route),
        Section("Policy", policy_rows(best.policy, units, values=best.policy.v)),
        Section("Notes", best.notes),
    ]
    subject = f"the best {kind} policy" if best.proved else f"the {kind} policy found"
    answer = f"{subject} with {best.remembering} {scoring(units, score, measure, 6)}"
    answer += belief_clause(model, best.value) or f", {_against_optimum(evaluation, optimum, units)}"
    title = f"T{subject[1:]} for {model.name}"
    return Report(title, sections, {"value": best.value}, sentence(model, answer))


def belief_report(best: "BeliefOptimum") -> Report:
    model, units, seeing = best.model, Units.of(best.model), solve(best.model.fully_observed()).value
    facts = {
        "Problem": describe_problem(model),
        units.label("Value"): units.amount(best.value, 8),
        units.label("Upper bound"): units.amount(best.upper_bound, 8),
        "Proved": best.proved or Shown(False, "no; --seconds narrows the gap"),
        "Fully observed optimum": units.amount(seeing, 8),
        Shown("vectors", "α-vectors"): len(best.policy.vector_actions),
    }
    optimum = between(units, best.value, best.value if best.proved else best.upper_bound, 6)
    answer = f"the belief optimum is {optimum.text}"
    if not best.proved:
        answer += f", and the policy found is sure of {units.amount(best.value, 6).text}"
    answer += f"; seeing the state {scoring(units, seeing, digits=6)}"
    sections = [Section("At the start", [Facts(facts)], "solution"), Section("Notes", best.notes)]
    return Report(
        f"The belief optimum of {model.name}", sections, {"value": best.value}, sentence(model, answer)
    )


def evaluation_report(evaluation: Evaluation, name: str = "a policy") -> Report:
    model, horizon, units = evaluation.model, evaluation.horizon, Units.of(evaluation.model)
    facts, (measure, score) = _value(evaluation, units), main_score(evaluation)
    within = "" if horizon is None else f" within {counted(horizon, 'step')}"
    answer = f"the policy {scoring(units, score, measure, 6)}{within}"
    if horizon is None and _is_quick(model):
        optimum = solve(model.fully_observed())
        best = optimum.value if measure == "value" else optimum.reward_per_step
        facts["Fully observed optimum" if model.hidden else "Optimum"] = units.amount(best, 10)
        facts |= {"Gap": gap(score, best), **belief_facts(model, score)}
        answer += belief_clause(model, score) or f", {_against_optimum(evaluation, optimum, units)}"
    policy = Policy(evaluation.rows, evaluation.probabilities)
    routed = has_route(policy) and not isinstance(evaluation, PlanEvaluation)
    sections = [
        Section(
            f"Exact scores at the start{within}", [Facts(facts | _behaviour(evaluation, units))], "scores"
        ),
        Section("Route", route_blocks(model, {"Likeliest actions": policy}) if routed else []),
        Section("Notes", evaluation.notes),
    ]
    data = {"value": evaluation.value, "exact": True, "horizon": horizon, **_both_values(evaluation)}
    answer += _within_limit(evaluation, units)
    return Report(f"{name} on {model.name}", sections, data, sentence(model, answer))


def rollouts_report(played: "Rollouts", name: str = "a policy") -> Report:
    units, cut = Units.of(played.problem), played.cut.any()
    value = units.mean(played.discounted_returns)
    facts = {
        "Problem": describe_problem(played.problem),
        Shown("Value", units.words("Value within limit" if cut else "Value")): value,
        units.label("Plain return"): units.mean(played.returns),
        "Episode length": REWARDS.mean(played.lengths.astype(float)),
        "Chance of ending": share(played.ending_chance),
        units.label("Reward per step"): units.amount(played.reward_per_step),
        **belief_facts(played.problem),
        "Episodes": len(played.returns),
        "Seed": Shown(played.seed, str(played.seed)),
    }
    sections = [
        Section("Estimated scores (mean ± 95% interval)", [Facts(facts)], "scores"),
        Section("Notes", played.notes),
    ]
    data = {"value": played.value, "exact": False, "horizon": played.horizon, **_both_values(played)}
    worth = f"{units.words('is worth')} {value.text}{' within the time limit' if cut else ''}"
    cut_unasked = played.cut.all() and played.horizon == DEFAULT_MAX_STEPS and not played.problem.time_limit
    if cut_unasked and played.problem.gamma == 1:
        rate = units.mean(played.returns / played.lengths).text
        worth = units.words(f"ends no episode in {played.horizon:,} steps, and earns {rate} a step")
    answer = f"the policy {worth}, by {counted(len(played.returns), 'fresh episode')}"
    return Report(f"{name} on {played.problem.name}", sections, data, sentence(played.problem, answer))


def _against_optimum(evaluation: Evaluation, optimum: Solution, units: Units) -> str:
    measure, score = main_score(evaluation)
    best = optimum.value if measure == "value" else optimum.reward_per_step
    return against(units, score, best, f"the {'fully observed ' if evaluation.model.hidden else ''}optimum")


def _within_limit(evaluation: Evaluation, units: Units) -> str:
    if not evaluation.limit_matters:
        return ""
    limit, score = evaluation.model.time_limit, scoring(units, evaluation.value_within_limit, digits=6)
    return f"; within the time limit of {limit:,} steps it {score}"


def _both_values(found: "Evaluation | Rollouts") -> dict[str, float]:
    return {"value_within_limit": found.value_within_limit, "value_without_limit": found.value_without_limit}


def _value(answer: Solution | Evaluation, units: Units) -> dict[Any, Any]:
    facts = {"Problem": describe_problem(answer.model), units.label("Value"): units.amount(answer.value, 10)}
    if main_score(answer)[0] != "value":
        facts[units.label("Reward per step")] = units.amount(answer.reward_per_step, 10)
    return facts | {"Error bound": precise(answer.error_bound, 2)} if np.isfinite(answer.value) else facts


def _is_quick(model: Model) -> bool:
    """Whether answers that were not asked for cost little."""
    return len(model.outcomes.pair) <= QUICK_OUTCOMES


def _behaviour(evaluation: Evaluation, units: Units) -> dict[Any, Any]:
    model, amounts = evaluation.model, {}
    if evaluation.limit_matters:
        amounts["Value within limit"] = evaluation.value_within_limit
    if model.continuing or evaluation.value == np.inf:
        amounts["Reward per step"] = evaluation.reward_per_step
    elif model.gamma < 1:
        amounts["Plain return"] = evaluation.expected_return
    facts = {units.label(label): units.amount(value, 10) for label, value in amounts.items()}
    if model.continuing:
        return facts
    length = precise(evaluation.expected_steps, 6)
    return facts | {"Chance of ending": share(evaluation.ending_chance), "Episode length": length}
