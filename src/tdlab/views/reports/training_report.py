"""The report on a training: what was used, what it earned while exploring, and what it learned."""

from typing import Any

import numpy as np

from tdlab.agents.features.tabular import Rows
from tdlab.agents.policies.tabular_policy import Policy
from tdlab.experiments.statistics import MIN_RUNS, interval_warning, summarise
from tdlab.learning.result import Result
from tdlab.learning.scoring.scorecard import LATE, Scorecard, mean_of_last, usual_curve
from tdlab.problems.model import Model
from tdlab.views.render.document import Block, Facts, Report, Section, Shown, Table, counted
from tdlab.views.reports.answers import sentence
from tdlab.views.reports.convergence_section import convergence_section
from tdlab.views.reports.policy_section import policy_section
from tdlab.views.reports.route_section import has_route, route_blocks
from tdlab.views.reports.settings_section import convergence_conditions, training_settings
from tdlab.views.score_names import CURVES
from tdlab.views.units import REWARDS, Units


def training_report(card: Scorecard) -> Report:
    result = card.result
    (learned, policies), (earned, while_learning) = policy_section(card), _while_learning(result)
    warning, enough = convergence_section(card)
    sections = [
        policies,
        while_learning,
        enough,
        Section("Route", _route(card)),
        Section("Settings", [Facts(training_settings(result))]),
        Section(
            "Conditions for convergence, were training endless", convergence_conditions(result), "convergence"
        ),
        Section("Notes", [*result.notes, *_about_infinity(card)]),
    ]
    runs: dict[str, Any] = {"steps": result.steps, "episodes": result.episodes}
    runs |= {"cut_episodes": result.cut_episodes, "diverged": result.diverged}
    if result.followed is None and (card.exact or card.can_play):
        runs[f"greedy_{card.measure}"] = card.values
    data = {"exact": card.exact, "finished": result.finished, "runs": runs}
    clauses = [learned, warning, earned, "" if result.finished else "training was interrupted"]
    answer = sentence(result.problem, "; ".join(filter(None, clauses)) or "the runs ended no episode")
    return Report(f"{result.agent.name} on {result.problem.name}", sections, data, answer)


def _about_infinity(card: Scorecard) -> tuple[str, ...]:
    if card.measure != "value":
        return ("The problem never ends, so at γ = 1 values are infinite; policies are scored per step.",)
    return card.optimum.notes if card.optimum and np.isinf(card.optimum.value) else ()


def _while_learning(result: Result) -> tuple[str, Section]:
    """A clause for the report's answer, and the section."""
    curves, units = [usual_curve(result)], Units.of(result.problem)
    if curves == ["returns"]:
        curves += ["discounted_returns", "lengths"] if result.problem.gamma < 1 else ["lengths"]
    periods = {Shown("end", f"last {LATE:.0%} of training"): LATE, Shown("all", "all of training"): 1.0}
    kept, runs = result.furthest, int(result.furthest.sum())
    means = {
        name: [mean_of_last(result, curve, part)[kept] for curve in curves] for name, part in periods.items()
    }
    kinds = [REWARDS if curve == "lengths" else units for curve in curves]
    rows = [[name, *map(Units.mean, kinds, samples)] for name, samples in means.items()]
    blocks: list[Block] = [
        Table(["period", *(units.label(CURVES[curve].column) for curve in curves)], rows, "periods")
    ]
    if isinstance(result.rows, Rows):
        blocks.append(Facts({"Visits": _visits(result)}))
    late = summarise(next(iter(means.values()))[0])
    if late.missing:
        cause = "ended no episode in that time" if result.finished else "had not reached a point of the curve"
        blocks.append(f"The first row leaves out {counted(late.missing, 'run')} that {cause}.")
    few = runs < MIN_RUNS
    if not few and (warning := interval_warning(late)):
        blocks.append(warning)
    doing = "exploring" if result.followed is None else "following the policy"
    over = f"mean ± 95% interval over runs{f', rough with only {runs}' if few else ''}"
    over = over if runs > 1 else "one run, so no interval"
    per = "an episode" if curves[0] == "returns" else "a step"
    clause = f"while {doing}, the end of training {units.words('earned')} {rows[0][1].text} {per}"
    return clause if late.runs else "", Section(f"While {doing} ({over})", blocks, "while_learning")


def _visits(result: Result) -> Shown:
    legal, problem = result.batch.legal().any(axis=0), result.problem
    if isinstance(problem, Model) and result.rows_are_states:
        legal = legal & problem.reachable[:, None]
    tried = int(np.median(np.count_nonzero(result.batch.visits(result.furthest)[:, legal], axis=1)))
    total = int(legal.sum())
    run = "the median run" if result.runs > 1 else "the run"
    return Shown({"pairs": total, "tried": tried}, f"{run} tried {tried:,} of {counted(total, 'pair')}")


def _route(card: Scorecard) -> list[Block]:
    result = card.result
    if not (card.model and card.model.grid):
        return []
    if followed := result.followed:
        caption = "Likeliest actions of the policy"
        return route_blocks(card.model, {caption: followed}) if has_route(followed) else []
    run, name = card.shown_run
    policy = result.policy(run)
    assert isinstance(policy, Policy)
    return route_blocks(card.model, {f"Greedy policy of {name}": policy})
