"""A comparison as tidy tables: plain columns, which reports use, and DataFrames."""

import itertools
from typing import TYPE_CHECKING, Any

import numpy as np

from tdlab.experiments.run_shard import COUNTS, SPANS, score_names
from tdlab.experiments.statistics import Summary, paired_gaps, summarise
from tdlab.experiments.sweep import cell
from tdlab.problems.model import Model
from tdlab.support.arrays import Ints

if TYPE_CHECKING:
    from pandas import DataFrame

    from tdlab.experiments.comparison import Comparison

MAX_PAIRED = 4
"""More agents than this are each set against the first, instead of against one another."""

_COLUMN_OF = {
    "low": "ci_low",
    "high": "ci_high",
    "iqm": "interquartile_mean",
    "p5": "percentile_5",
    "p95": "percentile_95",
    "worst": "worst_5_percent",
    "doubtful": "ci_doubtful",
}
_OF_MEAN = ("mean", "low", "high")

Columns = dict[str, Any]


def setting_columns(comparison: "Comparison") -> Columns:
    """The label, the method, and each setting that any agent has."""
    agents, sweep = comparison.agents, comparison.sweep
    used = dict.fromkeys([*(name for agent in agents for name in agent.settings()), *sweep.swept])
    columns: Columns = {"agent": comparison.labels, "method": [agent.method for agent in agents]}
    return columns | {name: [cell(getattr(agent, name, None)) for agent in agents] for name in used}


def main_columns(comparison: "Comparison") -> Columns:
    kept, problem = comparison.measured.columns, comparison.problem
    columns = setting_columns(comparison) | {"runs": np.full(len(comparison.labels), comparison.runs)}

    def add(score: str, *fields: str) -> None:
        named = _named(comparison.statistics(score), fields)
        columns.update({f"{score}_{name}": values for name, values in named.items()})

    add("final", *_OF_MEAN, "doubtful", "median", "iqm", "sd", "worst")
    add("early", *_OF_MEAN)
    add("overall", *_OF_MEAN)
    for score in score_names(problem)[len(SPANS) :]:
        add(score, "median", *(("mean",) if isinstance(problem, Model) else _OF_MEAN))
        if score == "greedy" and isinstance(problem, Model):
            columns |= {"greedy_best": comparison.greedy_best, "optimal_share": comparison.optimal_share}
            if "never_ends" in kept:
                columns["never_ends_share"] = kept["never_ends"].mean(axis=1)
    if comparison.conditions.checkpoints:
        add("error", *_OF_MEAN, "median")
    if isinstance(problem, Model):
        columns["exploring_best"] = comparison.exploring_best
    return columns | {
        "diverged_runs": np.count_nonzero(kept["diverged"], axis=1),
        "cut_runs": np.count_nonzero(kept["cut_episodes"], axis=1),
        "cut_episodes": kept["cut_episodes"].sum(axis=1).astype(np.int64),
        "steps": kept["steps"].sum(axis=1).astype(np.int64),
    }


def paired_differences(
    comparison: "Comparison", score: str, against: int | str | None = None
) -> tuple[Ints, Ints, Summary]:
    """Two arrays of settings, and the summary of the first's scores minus the second's."""
    sweep, scores = comparison.sweep, comparison.scores(score)
    families, points = range(len(sweep.families)), sweep.n_points
    if against is None and len(families) > 1:
        rivals = itertools.combinations(families, 2) if len(families) <= MAX_PAIRED else None
        matches = list(rivals or ((0, family) for family in families[1:]))
        pairs = [(b * points + point, a * points + point) for point in range(points) for a, b in matches]
    else:
        base = sweep.index(0 if against is None else against)
        pairs = [(index, base) for index in range(len(scores)) if index != base]
    ones, others = np.array(pairs, np.int64).reshape(-1, 2).T
    return ones, others, summarise(paired_gaps(scores[ones], scores[others]))


def main_table(comparison: "Comparison") -> "DataFrame":
    return _frame(main_columns(comparison))


def summary_table(comparison: "Comparison", score: str) -> "DataFrame":
    return _frame(setting_columns(comparison) | _named(comparison.statistics(score), Summary._fields))


def difference_table(comparison: "Comparison", score: str, against: int | str | None) -> "DataFrame":
    ones, others, summary = paired_differences(comparison, score, against)
    labels = np.array(comparison.labels, object)
    named = _named(summary, ("runs", "infinite", *_OF_MEAN, "doubtful", "median"))
    return _frame({"agent": labels[ones], "minus": labels[others], **named})


def run_table(comparison: "Comparison") -> "DataFrame":
    kept = comparison.measured.columns
    kinds = dict.fromkeys(score_names(comparison.problem), float) | dict.fromkeys(COUNTS, int)
    kinds |= {name: bool for name in ("diverged", "never_ends") if name in kept}
    columns = {name: kept[name].ravel().astype(kind) for name, kind in kinds.items()}
    if comparison.conditions.checkpoints:
        columns["error"] = comparison.scores("error").ravel()
    return _repeated(comparison, "run", np.asarray(comparison.run_numbers), columns)


def curve_table(comparison: "Comparison") -> "DataFrame":
    curves = comparison.measured.curves
    low, high = curves.interval
    columns = {"runs": curves.runs, "mean": curves.mean, "ci_low": low, "ci_high": high, "sd": curves.sd}
    flat = {name: values.ravel() for name, values in columns.items()}
    return _repeated(comparison, comparison.budget.unit, comparison.times, flat)


def _named(summary: Summary, fields: tuple[str, ...]) -> Columns:
    return {_COLUMN_OF.get(name, name): getattr(summary, name) for name in fields}


def _frame(columns: Columns) -> "DataFrame":
    import pandas as pd

    return pd.DataFrame(columns)


def _repeated(comparison: "Comparison", name: str, values: Ints, columns: Columns) -> "DataFrame":
    """A row for each setting and each of `values`."""
    settings = _frame(setting_columns(comparison))
    rows = settings.loc[settings.index.repeat(len(values))].reset_index(drop=True)
    return rows.assign(**{name: np.tile(values, len(settings))}, **columns)
