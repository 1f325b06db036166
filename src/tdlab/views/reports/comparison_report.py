"""The report of a comparison."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tdlab.agents.features.tile_coder import TileCoder
from tdlab.agents.policies.tabular_policy import Policy
from tdlab.experiments.comparison import Comparison
from tdlab.experiments.dataframes import main_columns, paired_differences, setting_columns
from tdlab.experiments.judging import EXPLORING_RUNS
from tdlab.experiments.run_shard import SPANS, window
from tdlab.experiments.statistics import Summary, interval_warning
from tdlab.experiments.sweep import spelled
from tdlab.learning.engine.choose_features import layout_for
from tdlab.learning.learned_policies import divergence_message
from tdlab.learning.result import Result
from tdlab.learning.scoring.score_runs import ROLLOUT_EPISODES
from tdlab.problems.model import Model
from tdlab.support.arrays import Bools, Ints
from tdlab.views.plots.routes import route_blocks
from tdlab.views.render.document import Block, Facts, Report, Section, Shown, Table, counted, estimate, share
from tdlab.views.reports.settings_section import describe_problem, setting_label

MEASURE_NAMES = {
    "return": "Return per episode",
    "discounted_return": "Discounted return per episode",
    "reward_per_step": "Reward per step",
}
MOST_ROWS = 40
MOST_ROUTES = 4
MOST_NAMED = 3


def comparison_report(comparison: Comparison, routes: bool = True) -> Report:
    count, measure = len(comparison.labels), MEASURE_NAMES[comparison.conditions.measure]
    shown: Any = range(count) if count <= MOST_ROWS else comparison.ranking()[:MOST_ROWS].tolist()
    title = counted(count, "setting" if comparison.sweep.swept else "agent")
    sections = [
        Section("Settings", [_settings(comparison)]),
        Section(f"{measure} while exploring", _while_exploring(comparison, shown), "while_exploring"),
        Section("Learned policies", _policies(comparison, shown)),
        Section("Winners, measured again on fresh runs", _winners(comparison), "winners"),
        Section("Differences, paired by run", _differences(comparison), "differences"),
        Section("Greedy routes", _routes(comparison) if routes else []),
    ]
    doubts = [block for section in sections for block in _doubts(section)]
    sections.append(Section("Notes", [*dict.fromkeys(doubts), *_notes(comparison)]))
    columns = main_columns(comparison)
    records = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    return Report(f"{title} on {comparison.problem.name}", sections, {"table": records})


def shown_runs(comparison: Comparison) -> dict[str, Result]:
    """On a grid, one run of each of a few agents or winners, by its caption."""
    few, problem = comparison.winners or comparison, comparison.problem
    if not isinstance(problem, Model) or problem.grid is None or len(few.labels) > MOST_ROUTES:
        return {}
    which = "best" if problem.hidden else "median"
    return {f"{label}, {which} run": few.result(label, which) for label in few.labels}


class _Mean(Shown):
    """A mean with its interval, which remembers any doubt about it."""

    warning: str | None = None


def _mean(summary: Summary, row: int) -> Shown:
    own = Summary._make(field[row].item() for field in summary)
    value, text = estimate(own.mean, own.low, own.high)
    cell = _Mean(value | {"doubtful": own.doubtful}, text + ("*" if own.doubtful else " "))
    cell.warning = interval_warning(own)
    return cell


def _doubts(section: Section) -> Iterator[str]:
    rows = (row for block in section.blocks if isinstance(block, Table) for row in block.rows)
    return (f"* {cell.warning}" for row in rows for cell in row if isinstance(cell, _Mean) and cell.warning)


def _settings(comparison: Comparison) -> Facts:
    budget, swept = comparison.budget, comparison.sweep.swept
    facts: dict[str, Any] = {
        "Problem": describe_problem(comparison.problem),
        "Runs": Shown(comparison.runs, f"{comparison.runs:,} of each"),
        budget.unit.capitalize(): Shown(budget.size, f"{budget.size:,} in each run"),
        "Max steps": Shown(
            budget.max_steps, f"{budget.max_steps:,} in an episode" if budget.max_steps else "none"
        ),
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


def _while_exploring(comparison: Comparison, shown: Sequence[int]) -> list[Block]:
    spans, final = [comparison.statistics(span) for span in SPANS], comparison.statistics("final")
    others = final.median, final.iqm, final.sd, final.worst
    rows = [
        [comparison.labels[row], *(_mean(span, row) for span in spans), *(other[row] for other in others)]
        for row in shown
    ]
    budget = comparison.budget
    size = budget.bin_ends[window(budget.bins) - 1]
    blocks: list[Block] = [
        Table(["Agent", "Early", "Final", "Overall", "Median", "IQM", "SD", "Worst 5%"], rows),
        f"Early is the first {counted(size, budget.unit[:-1])} and final the last; ± is the 95% interval for "
        "the mean over runs. The rest describe the final scores of single runs: their median, interquartile "
        "mean, standard deviation, and the mean of the worst 5%.",
    ]
    if len(shown) < len(comparison.labels):
        blocks.append(
            f"These are the best {len(shown)} by their final mean; table() and --csv have them all."
        )
    return blocks


def _policies(comparison: Comparison, shown: Sequence[int]) -> list[Block]:
    problem, kept = comparison.problem, comparison.measured.columns
    greedy = comparison.statistics("greedy")
    columns: dict[str, Sequence[Any]] = {"Agent": [comparison.labels[row] for row in shown]}
    if not isinstance(problem, Model):
        returns = comparison.statistics("greedy_return")
        columns["Greedy return"] = [_mean(returns, row) for row in shown]
        columns["Median"] = returns.median[shown]
        columns["Greedy value"] = [_mean(greedy, row) for row in shown]
        about = f"Estimated from {ROLLOUT_EPISODES} fresh episodes of each run, as there is no model."
        return [_table(columns), f"{about} A value is discounted, and a return is not."]

    best = "Best deterministic" if problem.hidden else "Optimum"
    columns |= {"Greedy": greedy.median[shown], best: comparison.greedy_best[shown].tolist()}
    columns["Runs optimal"] = [*map(share, comparison.optimal_share[shown])]
    if problem.continuing:
        columns["Reward per step"] = comparison.statistics("greedy_reward_per_step").median[shown]
    else:
        columns["May never end"] = [*map(share, kept["never_ends"].mean(axis=1)[shown])]
    about = "Exact values at the start, for the median run" + (
        ", with no time limit." if problem.time_limit else "."
    )
    if (comparison.last_epsilon != 0).any():
        columns["Exploring"] = comparison.statistics("exploring").median[shown]
        if not np.isnan(comparison.exploring_best).all():
            columns["Best exploring"] = comparison.exploring_best[shown].tolist()
        some = f", in the first {EXPLORING_RUNS:,} runs" if comparison.runs > EXPLORING_RUNS else ""
        about += f" A policy is judged greedy, and exploring as it did at the end{some}."
    return [_table(columns), f"{about} The shares are of the greedy policies."]


def _table(columns: dict[str, Sequence[Any]]) -> Table:
    return Table(list(columns), list(zip(*columns.values(), strict=True)))


def _differences(comparison: Comparison) -> list[Block]:
    """In a sweep it is the winners that are set against each other."""
    few = comparison.winners or comparison
    if not 1 < len(few.labels) <= MOST_ROWS:
        return []
    found = [paired_differences(few, span) for span in SPANS]
    rows = [
        [f"{few.labels[one]} − {few.labels[other]}", *(_mean(summary, row) for _, _, summary in found)]
        for row, (one, other) in enumerate(zip(*found[0][:2], strict=True))
    ]
    table = Table(["Pair", "Early", "Final", "Overall"], rows[:MOST_ROWS])
    return [table] if few is comparison else [table, "These are of the winners, on their fresh runs."]


def _winners(comparison: Comparison) -> list[Block]:
    winners = comparison.winners
    if winners is None or winners.picked_by is None:
        return []
    score = winners.picked_by
    before, after = comparison.statistics(score), winners.statistics(score)

    def typical(summary: Summary, row: int) -> Any:
        return _mean(summary, row) if score in SPANS else summary.median[row]

    rows = [
        [label, typical(before, comparison.sweep.index(label)), typical(after, row)]
        for row, label in enumerate(winners.labels[:MOST_ROWS])
    ]
    return [
        Table(["Agent", "In the sweep", "Fresh runs"], rows),
        f"Each agent's best setting by the {'mean' if score in SPANS else 'median'} of its {score} score. "
        "Picking the best flatters it, so quote the fresh runs.",
    ]


def _routes(comparison: Comparison) -> list[Block]:
    policies: dict[str, Policy | Ints] = {}
    for caption, result in shown_runs(comparison).items():
        policy = result.policy()
        assert isinstance(policy, Policy)
        policies[caption] = policy
    if policies:
        for epsilon in exact_epsilons(comparison.winners or comparison):
            if solution := comparison.targets.solution(epsilon):
                policies[f"Exact best at ε = {epsilon:.3g}" if epsilon else "Exact optimum"] = (
                    solution.actions
                )
    return route_blocks(comparison.problem, policies) if policies else []


def exact_epsilons(comparison: Comparison, shown: Any = slice(None)) -> list[float]:
    """0 and the values that ε ended at, unless there are too many to show."""
    found = np.unique(np.append(0.0, np.nan_to_num(comparison.last_epsilon[shown])))
    return found.tolist() if len(found) <= MOST_ROUTES else [0.0]


def _notes(comparison: Comparison) -> Iterator[str]:
    problem, kept = comparison.problem, comparison.measured.columns
    yield from (*problem.notes, *comparison.sweep.notes)
    coders = (layout_for(problem, agent).rows for agent in comparison.agents[:MOST_ROWS])
    yield from dict.fromkeys(f"Features: {coder}." for coder in coders if isinstance(coder, TileCoder))
    if cut := int(kept["cut_episodes"].sum()):
        yield (
            f"{cut:,} of {kept['episodes'].sum():,.0f} episodes were cut by a time limit, in "
            f"{_where(comparison, kept['cut_episodes'] > 0)}. They count with what they had earned."
        )
    if (diverged := kept["diverged"] > 0).any():
        first = comparison.agents[int(diverged.any(axis=1).argmax())]
        yield (
            f"The table diverged in {_where(comparison, diverged)}. Such a run scores -inf, so its setting "
            f"has a median but no mean, and it leaves the curve where it stopped. {divergence_message(first)}"
        )
    if (missing := np.isnan(kept["final"]) | np.isnan(kept["early"])).any():
        yield (
            f"No episode ended in the early or the final part of {_where(comparison, missing)}, so that "
            "score is of the other runs. The measure reward_per_step counts every run."
        )
    unproved = {agent.memory for agent in comparison.agents if not comparison.targets.greedy(agent).proved}
    if isinstance(problem, Model) and unproved:
        yield (
            f"For memory {', '.join(map(str, sorted(unproved)))}, the best deterministic policy is only the "
            "best that a short search found, so no share of optimal runs is given."
        )


def _where(comparison: Comparison, runs: Bools) -> str:
    """How many runs are marked, and of which settings."""
    counts = runs.sum(axis=1)
    worst = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    named = [f"{comparison.labels[row]}: {counts[row]:,}" for row in worst[:MOST_NAMED]]
    more = [f"and {len(worst) - MOST_NAMED:,} more"] if len(worst) > MOST_NAMED else []
    return f"{counted(int(counts.sum()), 'run')} ({'; '.join([*named, *more])})"
