"""The part of a comparison's report that ranks its settings by the error of Q."""

from typing import TYPE_CHECKING

import numpy as np

from tdlab.learning.scoring.reference_values import NO_LIMIT
from tdlab.views.render.document import Block, Shown, Table, counted
from tdlab.views.reports.answers import sentence
from tdlab.views.reports.standings import Standings, typical
from tdlab.views.units import REWARDS

if TYPE_CHECKING:
    from tdlab.experiments.comparison import Comparison


def error_answer(comparison: "Comparison", standings: Standings) -> str:
    few, label = comparison.winners or comparison, comparison.labels[standings.leader]
    error = _error(few, few.sweep.index(label))
    if not np.isfinite(few.statistics("error").median).any():
        cause = NO_LIMIT if np.isnan(few.scores("error")).all() else "even the best one's runs diverge"
        return sentence(comparison.problem, f"No setting has an error to compare: {cause}")
    if len(comparison.labels) == 1:
        return sentence(comparison.problem, f"{label} has an RMS error of {error.text}")
    level, fresh = int(standings.level.sum()), "" if few is comparison else " on fresh runs"
    rest = (
        f"{counted(level, 'other')} cannot be told from it" if level else "every other is significantly worse"
    )
    return sentence(comparison.problem, f'"{label}" has the least RMS error, {error.text}{fresh}; {rest}')


def error_blocks(comparison: "Comparison", shown: list[int], standings: Standings) -> list[Block]:
    rows = [[comparison.labels[row], standings.mark(row), _error(comparison, row)] for row in shown]
    times = len(comparison.conditions.checkpoints)
    when = f"as the mean over {times:,} checkpoints" if times > 1 else "at the checkpoint"
    when = "at the end" if comparison.conditions.checkpoints == (comparison.budget.size,) else when
    about = (
        f"The distance of Q from the exact table that each method tends to, {when}; ± is the 95% interval."
    )
    return [Table(["Agent", "Standing", "RMS error"], rows), about]


def _error(comparison: "Comparison", row: int) -> Shown:
    return typical(REWARDS, "error", comparison.statistics("error"), row)
