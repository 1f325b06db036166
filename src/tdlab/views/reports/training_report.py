"""The report on a training: what was used, what it earned while exploring, and what it learned."""

from typing import Any

import numpy as np

from tdlab.agents.features.tabular import Rows
from tdlab.agents.policies.tabular_policy import Policy
from tdlab.experiments.statistics import FEWEST_RUNS, interval_warning, summarise
from tdlab.learning.result import Result
from tdlab.problems.model import Model
from tdlab.views.plots.learning_curves import usual_curve
from tdlab.views.plots.routes import has_route, route_blocks
from tdlab.views.render.document import Block, Facts, Report, Section, Shown, Table, counted
from tdlab.views.reports.judgement import LATE, Judgement, mean_of_last
from tdlab.views.reports.policy_section import HEADS, mean_over, policy_section
from tdlab.views.reports.settings_section import convergence_conditions, training_settings


def training_report(judged: Judgement) -> Report:
    result = judged.result
    sections = [
        Section("Settings", [Facts(training_settings(result))]),
        _while_learning(result),
        policy_section(judged),
        Section("Route", _route(judged)),
        Section(
            "Conditions for convergence, were training endless", convergence_conditions(result), "convergence"
        ),
        Section("Notes", [*result.notes, *_about_infinity(judged)]),
    ]
    runs: dict[str, Any] = {"steps": result.steps, "episodes": result.episodes}
    runs |= {"cut_episodes": result.cut_episodes, "diverged": result.diverged}
    if result.followed is None and (judged.exact or judged.can_play):
        runs["greedy_value"] = judged.values
    data = {"exact": judged.exact, "finished": result.finished, "runs": runs}
    return Report(f"{result.agent.name} on {result.problem.name}", sections, data)


def _about_infinity(judged: Judgement) -> tuple[str, ...]:
    return judged.optimum.notes if judged.optimum and np.isinf(judged.optimum.value) else ()


def _while_learning(result: Result) -> Section:
    curves = [usual_curve(result)]
    if curves == ["returns"]:
        curves += ["discounted_returns", "lengths"] if result.problem.gamma < 1 else ["lengths"]
    periods = {Shown("end", f"last {LATE:.0%} of training"): LATE, Shown("all", "all of training"): 1.0}
    kept, runs = result.furthest, int(result.furthest.sum())
    means = {
        name: [mean_of_last(result, curve, part)[kept] for curve in curves] for name, part in periods.items()
    }
    rows = [[name, *map(mean_over, samples)] for name, samples in means.items()]
    blocks: list[Block] = [Table(["period", *(HEADS[curve] for curve in curves)], rows, "periods")]
    if isinstance(result.rows, Rows):
        blocks.append(Facts({"Visits": _visits(result)}))
    late = summarise(next(iter(means.values()))[0])
    if late.missing:
        cause = "ended no episode in that time" if result.finished else "had not reached a point of the curve"
        blocks.append(f"The first row leaves out {counted(late.missing, 'run')} that {cause}.")
    few = runs < FEWEST_RUNS
    if not few and (warning := interval_warning(late)):
        blocks.append(warning)
    doing = "exploring" if result.followed is None else "following the policy"
    over = f"mean ± 95% interval over runs{f', rough with only {runs}' if few else ''}"
    over = over if runs > 1 else "one run, so no interval"
    return Section(f"While {doing} ({over})", blocks, "while_learning")


def _visits(result: Result) -> Shown:
    legal, problem = result.batch.legal().any(axis=0), result.problem
    if isinstance(problem, Model) and result.rows_are_states:
        legal = legal & problem.reachable[:, None]
    tried = int(np.median(np.count_nonzero(result.batch.visits(result.furthest)[:, legal], axis=1)))
    total = int(legal.sum())
    run = "the median run" if result.runs > 1 else "the run"
    return Shown({"pairs": total, "tried": tried}, f"{run} tried {tried:,} of {counted(total, 'pair')}")


def _route(judged: Judgement) -> list[Block]:
    result = judged.result
    if not (judged.model and judged.model.grid):
        return []
    if followed := result.followed:
        return (
            route_blocks(judged.model, {"Likeliest actions of the policy": followed})
            if has_route(followed)
            else []
        )
    run, name = judged.shown_run
    policy = result.policy(run)
    assert isinstance(policy, Policy)
    return route_blocks(judged.model, {f"Greedy policy of {name}": policy})
