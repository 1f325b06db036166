"""The report of a comparison."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tdlab.agents.policies.tabular_policy import Policy
from tdlab.experiments.dataframes import main_columns, paired_differences, setting_columns
from tdlab.experiments.run_shard import BY_MEAN, EXPLORING_RUNS, SPANS, window
from tdlab.experiments.statistics import Summary, interval_warning
from tdlab.experiments.sweep import spelled
from tdlab.learning.result import Result
from tdlab.learning.scoring.attainable import attainable
from tdlab.learning.scoring.reference_values import main_measure
from tdlab.learning.scoring.score_runs import ROLLOUT_EPISODES
from tdlab.problems.model import Model
from tdlab.support.arrays import Ints
from tdlab.views.render.document import Block, Facts, Report, Section, Shown, Table, counted, share, text_of
from tdlab.views.reports.belief_bounds import belief_facts, share_attained
from tdlab.views.reports.error_section import error_answer, error_blocks
from tdlab.views.reports.route_section import route_blocks
from tdlab.views.reports.settings_section import describe_problem, setting_label
from tdlab.views.reports.standings import Standings, comparison_answer
from tdlab.views.score_names import MEASURES, score_name
from tdlab.views.units import REWARDS, Units

if TYPE_CHECKING:
    from tdlab.experiments.comparison import Comparison

MAX_ROWS = 40
MAX_ROUTES = 4
_STANDING = "A setting is level if its runs, paired with the best one's, cannot tell the two apart."
_INFINITY = "An infinite score is that of a run that diverged, or of a policy that may never end, at γ = 1."


def comparison_report(comparison: "Comparison", routes: bool = True) -> Report:
    """Every table has its best row first."""
    units, standings = Units.of(comparison.problem), Standings.of(comparison)
    shown = comparison.ranking(standings.score)[:MAX_ROWS].tolist()
    measure = units.words(MEASURES[comparison.conditions.measure].axis)
    by_error = standings.score == "error"
    winners = _winners(comparison, standings, REWARDS if by_error else units)
    sections: list[tuple[str, Sequence[Block], str]] = [
        ("Winners, measured again on fresh runs", winners, "winners"),
        ("Error of Q", error_blocks(comparison, shown, standings) if by_error else [], "errors"),
    ]
    if not (by_error and comparison.conditions.followed):  # or what is earned says nothing about the agents
        exploring = _exploring(comparison, shown, standings, units)
        sections += [
            (f"{measure} while exploring", exploring, "while_exploring"),
            ("Learned policies", _policies(comparison, shown, units), ""),
            ("Differences, paired by run", _differences(comparison, units), "differences"),
            ("Greedy routes", _routes(comparison) if routes else [], ""),
        ]
    sections += [("Settings", [_settings(comparison)], ""), ("Notes", list(comparison.notes), "")]
    columns = main_columns(comparison)
    records = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    title = counted(len(comparison.labels), "setting" if comparison.sweep.swept else "agent")
    return Report(
        f"{title} on {comparison.problem.name}",
        [Section(heading, [*blocks, *_footnotes(blocks)], key) for heading, blocks, key in sections],
        {"table": records},
        (error_answer if by_error else comparison_answer)(comparison, standings),
    )


def shown_runs(comparison: "Comparison") -> dict[str, Result]:
    """On a grid, one run of each of a few agents or winners, by its caption."""
    few, problem = comparison.winners or comparison, comparison.problem
    if not isinstance(problem, Model) or problem.grid is None or len(few.labels) > MAX_ROUTES:
        return {}
    which = "best" if problem.hidden else "median"
    return {f"{label}, {which} run": few.result(label, which) for label in few.labels}


class _Mean(Shown):
    """A mean with its interval, which remembers any doubt about it."""

    warning: str | None = None


def _mean(units: Units, summary: Summary, row: int) -> Shown:
    own = Summary._make(field[row].item() for field in summary)
    value, text = units.estimate(own.mean, own.low, own.high)
    cell = _Mean(value | {"doubtful": own.doubtful}, text + ("*" if own.doubtful else " "))
    cell.warning = interval_warning(own)
    return cell


def _footnotes(blocks: Sequence[Block]) -> list[str]:
    """What the marks in a section's tables mean."""
    cells = [cell for block in blocks if isinstance(block, Table) for row in block.rows for cell in row[1:]]
    doubts = dict.fromkeys(f"* {cell.warning}" for cell in cells if isinstance(cell, _Mean) and cell.warning)
    return [*doubts, *([_INFINITY] if any(text_of(cell) in ("inf", "-inf") for cell in cells) else [])]


def _settings(comparison: "Comparison") -> Facts:
    budget, swept = comparison.budget, comparison.sweep.swept
    limits = {comparison.conditions.budget_of(agent).max_steps for agent in comparison.agents}
    cuts = " or ".join(f"{limit:,} in an episode" if limit else "none" for limit in sorted(limits, key=str))
    facts: dict[str, Any] = {
        "Problem": describe_problem(comparison.problem),
        "Runs": Shown(comparison.runs, f"{comparison.runs:,} of each"),
        budget.unit.capitalize(): Shown(budget.size, f"{budget.size:,} in each run"),
        "Max steps": Shown(min(filter(None, limits), default=None), cuts),
        "Seed": Shown(comparison.seed, str(comparison.seed)),
    }
    for name, cells in setting_columns(comparison).items():
        if name not in ("agent", "method"):
            values = list(dict.fromkeys(cells))
            words = ["none" if value is None else spelled(value) for value in values]
            words = words if len(words) <= 12 else [*words[:3], "…", f"{words[-1]} ({len(words):,} values)"]
            facts[setting_label(name)] = Shown(
                values if name in swept or len(values) > 1 else values[0], ", ".join(words)
            )
    return Facts(facts)


def _exploring(comparison: "Comparison", shown: list[int], standings: Standings, units: Units) -> list[Block]:
    final, budget = comparison.statistics("final"), comparison.budget
    columns: dict[str, Sequence[Any]] = {"Agent": [comparison.labels[row] for row in shown]}
    if len(shown) > 1:
        columns["Standing"] = [*map(standings.mark, shown)]
    for span in SPANS:
        columns[span.capitalize()] = [_mean(units, comparison.statistics(span), row) for row in shown]
    columns |= {"Median": _amounts(units, final.median[shown]), "IQM": _amounts(units, final.iqm[shown])}
    columns |= {"SD": final.sd[shown], "Worst 5%": _amounts(units, final.worst[shown])}
    size = budget.bin_ends[window(budget.bins) - 1]
    blocks: list[Block] = [
        Table.of_columns(columns),
        f"Early is the first {counted(size, budget.unit[:-1])} and final the last; ± is the 95% interval for "
        "the mean over runs. The rest describe the final scores of single runs: their median, interquartile "
        "mean, standard deviation, and the mean of the worst 5%.",
    ]
    by = units.words(score_name(comparison, standings.score))
    if len(shown) > 1:
        blocks.append(f"The standings go by the {by}. {_STANDING}")
    if len(shown) < len(comparison.labels):
        blocks.append(f"These are the best {len(shown)}; table() and --csv have them all.")
    return blocks


def _amounts(units: Units, values: Any) -> list[Shown]:
    return [*map(units.amount, values)]


def _policies(comparison: "Comparison", shown: list[int], units: Units) -> list[Block]:
    problem, kept = comparison.problem, comparison.measured.columns
    columns: dict[Any, Sequence[Any]] = {"Agent": [comparison.labels[row] for row in shown]}

    def medians(score: str) -> list[Shown]:
        return _amounts(units, comparison.statistics(score).median[shown])

    if not isinstance(problem, Model):
        columns["Greedy return"] = [_mean(units, comparison.statistics("greedy_return"), r) for r in shown]
        columns["Median"] = medians("greedy_return")
        columns["Greedy value"] = [_mean(units, comparison.statistics("greedy"), row) for row in shown]
        about = f"Estimated from {ROLLOUT_EPISODES} fresh episodes of each run, as there is no model."
        return [Table.of_columns(columns), f"{about} A value is discounted, and a return is not."]

    best: Any = "Best deterministic" if problem.hidden else "Optimum"
    if not all(found and found.proved for found in map(comparison.references.greedy, comparison.agents)):
        best = Shown(best, "Short search")
    by_value, bounds = main_measure(problem) == "value", attainable(problem)
    columns |= {"Greedy": medians("greedy"), best: _amounts(units, comparison.greedy_best[shown])}
    if bounds:
        columns["Of the attainable"] = [
            Shown(bounds.shares(median.value)[0], share_attained(bounds, median.value).text)
            for median in columns["Greedy"]
        ]
    columns["Runs optimal"] = [*map(share, comparison.optimal_share[shown])]
    if not problem.continuing:
        columns["May never end"] = [*map(share, kept["never_ends"].mean(axis=1)[shown])]
    elif by_value:
        columns[units.label("Reward per step")] = medians("greedy_reward_per_step")
    about = units.words(
        f"Exact {'values at the start' if by_value else 'reward per step'}, for the median run"
    )
    about += ", with no time limit." if problem.time_limit else "."
    if (comparison.last_epsilon != 0).any():
        columns["Exploring"] = medians("exploring")
        if not np.isnan(comparison.exploring_best).all():
            columns["Best exploring"] = _amounts(units, comparison.exploring_best[shown])
        some = f", in the first {EXPLORING_RUNS:,} runs" if comparison.runs > EXPLORING_RUNS else ""
        about += f" A policy is scored greedy, and exploring as it did at the end{some}."
    facts = [Facts(belief_facts(problem))] if bounds else []
    return [Table.of_columns(columns), *facts, f"{about} The shares are of the greedy policies."]


def _differences(comparison: "Comparison", units: Units) -> list[Block]:
    """In a sweep it is the winners that are set against each other."""
    few = comparison.winners or comparison
    if not 1 < len(few.labels) <= MAX_ROWS:
        return []
    found = [paired_differences(few, span) for span in SPANS]
    rows = [
        [f"{few.labels[one]} − {few.labels[other]}", *(_mean(units, summary, row) for _, _, summary in found)]
        for row, (one, other) in enumerate(zip(*found[0][:2], strict=True))
    ]
    table = Table(["Pair", "Early", "Final", "Overall"], rows[:MAX_ROWS])
    return [table] if few is comparison else [table, "These are of the winners, on their fresh runs."]


def _winners(comparison: "Comparison", standings: Standings, units: Units) -> list[Block]:
    winners, score = comparison.winners, standings.score
    if winners is None:
        return []

    def typical(of: "Comparison", row: int) -> Shown:
        summary = of.statistics(score)
        return _mean(units, summary, row) if score in BY_MEAN else units.amount(summary.median[row])

    rows = []
    for row in winners.ranking(score)[:MAX_ROWS].tolist():
        place = comparison.sweep.index(winners.labels[row])
        rows.append(
            [winners.labels[row], standings.mark(place), typical(winners, row), typical(comparison, place)]
        )
    by = f"{'mean' if score in BY_MEAN else 'median'} {units.words(score_name(comparison, score))}"
    return [
        Table(["Agent", "Standing", "Fresh runs", "In the sweep"], rows),
        f"Each agent's best setting by its {by}. Picking the best flatters it, so quote the fresh runs.",
    ]


def _routes(comparison: "Comparison") -> list[Block]:
    policies: dict[str, Policy | Ints] = {}
    for caption, result in shown_runs(comparison).items():
        policy = result.policy()
        assert isinstance(policy, Policy)
        policies[caption] = policy
    if not policies:
        return []
    for epsilon in (comparison.winners or comparison).exact_epsilons():
        if solution := comparison.references.solution(epsilon):
            policies[f"Exact best at ε = {epsilon:.3g}" if epsilon else "Exact optimum"] = solution.actions
    return route_blocks(comparison.problem, policies)
