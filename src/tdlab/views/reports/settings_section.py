"""What was used, in words: the problem, the agent and the budget."""

from typing import TYPE_CHECKING, Any

import numpy as np

from tdlab.agents.methods.sarsa import Sarsa
from tdlab.agents.schedules import Linear, Schedule
from tdlab.learning.budget import budget_for, with_defaults
from tdlab.problems import Problem
from tdlab.problems.live_environment import Box
from tdlab.problems.model import Model
from tdlab.views.render.document import Block, Facts, Shown, counted
from tdlab.views.units import Units

if TYPE_CHECKING:
    from tdlab.agents.agent import Agent, Rate
    from tdlab.learning.result import Result

_LABELS = {
    "alpha": "α",
    "epsilon": "ε",
    "lam": "λ",
    "gamma": "Agent's γ",
    "initial_q": "Initial Q",
    "n_step": "n-step",
}


def setting_label(name: str) -> str:
    return _LABELS.get(name, name.replace("_", " ").capitalize())


def describe_problem(problem: Problem) -> Shown:
    sizes = {"states": problem.n_states, "observations": problem.n_observations, "actions": problem.n_actions}
    hidden = isinstance(problem, Model) and problem.hidden
    if isinstance(problem.observations, Box):
        parts = [counted(len(problem.observations.low), "continuous dimension")]
    else:
        parts = [counted(problem.n_states or 0, "state")] if isinstance(problem, Model) else []
        parts += [counted(len(problem.observations), "observation")] if hidden or not parts else []
    parts += [counted(problem.n_actions, "action"), f"γ = {problem.gamma:.10g}"]
    value = {"name": problem.name, **sizes, "gamma": problem.gamma, "hidden": hidden}
    value["costs"] = Units.of(problem).costs
    return Shown(value, ", ".join(parts))


def _describe_rate(rate: "Rate") -> Shown:
    """In JSON it is the number, or the schedule's short spelling."""
    if isinstance(rate, Linear) and rate.start == rate.end:
        return Shown(str(rate), f"{rate.start:g}, constant")
    if isinstance(rate, Linear):
        span = f"{rate.steps:,.0f} steps" if rate.steps else f"{rate.episodes:,.0f} episodes"
        verb = "falls" if rate.end < rate.start else "goes"
        return Shown(str(rate), f"{verb} linearly from {rate.start:g} to {rate.end:g} over {span}")
    return Shown(rate, f"{rate:g}, constant" if isinstance(rate, float) else str(rate))


def training_settings(result: "Result") -> dict[str, Any]:
    agent, budget, problem = result.agent, result.budget, result.problem
    usual, given = _usual_agent(result), agent.settings()
    facts: dict[str, Any] = {"Problem": describe_problem(problem), "Method": Shown(agent.method, agent.name)}
    for name in ("alpha", "epsilon", "temperature"):
        rate = given.pop(name, None)
        if name == "epsilon" and result.followed is not None:
            facts["Behaviour"] = "follows the given policy"
        elif rate is not None:
            is_default = not result.tuning and rate == getattr(usual, name)
            facts[setting_label(name)] = _marked(_describe_rate(rate), is_default)
    if "lam" in given:
        facts |= {"λ": given.pop("lam"), "Trace": given.pop("trace", "replacing")}
    for name, value in given.items():
        shown = Shown("table", "a table") if isinstance(value, np.ndarray) else value
        facts[setting_label(name)] = shown
    spent = {"runs": result.runs, budget.unit: budget.size, "max_steps": budget.max_steps}
    size = _marked(Shown(spent, str(budget)), not result.tuning and str(budget) == str(budget_for(problem)))
    facts["Budget"] = Shown(spent, f"{counted(result.runs, 'run')} of {size.text}")
    facts["Seed"] = Shown(result.seed, str(result.seed))
    if tuning := result.tuning:
        names = ", ".join(_LABELS.get(name, name.replace("_", " ")) for name in tuning.chosen)
        took = f"{counted(tuning.pilots, 'pilot')}, with {tuning.steps:,} steps in all,"
        facts["Tuned"] = Shown(tuning._asdict(), f"{took} chose {names or 'nothing more'}")
    if result.extended_from:
        sizes = ", then ".join(f"{size:,}" for size in result.extended_from)
        words = f"from {sizes} {budget.unit}, with the schedules stretched over each new total"
        facts["Extended"] = Shown(list(result.extended_from), words)
    elif tuning:
        facts["To repeat"] = _plain_call(result)
    return facts


def _plain_call(result: "Result") -> str:
    """The arguments of `train` that give the same bits with no pilots."""
    agent, budget = result.agent, result.budget
    words = []
    for name, value in agent.settings().items():
        if isinstance(value, Linear) and value == Linear(value.start).over(budget.episodes, budget.steps):
            value = Linear(value.start)
        words.append(f"{name}={as_code(value)}")
    limit = f", max_steps={budget.max_steps}" if budget.max_steps else ""
    return (
        f"{type(agent).__name__}({', '.join(words)}), {budget.unit}={budget.size}{limit}, seed={result.seed}"
    )


def as_code(value: Any) -> str:
    """A setting's value as one would write it in Python. An array stands as a name."""
    if isinstance(value, list):
        return f"[{', '.join(map(as_code, value))}]"
    if isinstance(value, np.ndarray):
        return "table"
    return repr(str(value) if isinstance(value, Schedule) else value)


def convergence_conditions(result: "Result") -> list[Block]:
    """Nothing for the default schedules, which are made to end with the budget."""
    agent, usual = result.agent, _usual_agent(result)
    if result.tuning and "alpha" in result.tuning.chosen:
        return []
    if agent.alpha == usual.alpha and (result.followed or agent.epsilon == usual.epsilon):
        return []
    names = ("Robbins-Monro", "Greedy in the limit", "Infinite exploration")
    verdicts = {
        name: Shown(condition._asdict(), f"{condition.verdict}: {condition.reason}")
        for name, condition in zip(names, agent.convergence(), strict=True)
        if name == names[0] or result.followed is None
    }
    return [Facts(verdicts)]


def _usual_agent(result: "Result") -> "Agent":
    return with_defaults(Sarsa(), result.problem, result.budget)


def _marked(shown: Shown, is_default: bool) -> Shown:
    return shown._replace(text=f"{shown.text} (the default)") if is_default else shown
