"""Which setting of a comparison won, by how much, and which others cannot be told from it."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tdlab.experiments.run_shard import BY_MEAN
from tdlab.experiments.statistics import Summary, paired_gaps, summarise, surely_behind
from tdlab.learning.scoring.reference_values import main_measure
from tdlab.support.arrays import Bools
from tdlab.views.render.document import Shown, counted, estimate, number
from tdlab.views.reports.answers import against, scoring, sentence
from tdlab.views.reports.belief_bounds import belief_clause
from tdlab.views.score_names import score_name
from tdlab.views.units import Units

if TYPE_CHECKING:
    from tdlab.experiments.comparison import Comparison

MAX_NAMED = 3


class Standings(NamedTuple):
    score: str
    leader: int
    level: Bools
    """(settings,): the others that cannot be told from the leader."""

    @classmethod
    def of(cls, comparison: "Comparison") -> "Standings":
        """After a sweep, the winners are set against each other by their fresh runs."""
        few = comparison.winners or comparison
        score = few.picked_by or ("error" if few.conditions.followed and few.references.model else "final")
        places = [*(range(len(few.labels)) if few is comparison else map(comparison.sweep.index, few.labels))]
        first, rivals = int(few.ranking(score)[0]), len(comparison.labels) - 1
        level = ~surely_behind(comparison.merits(score)[places[first]], comparison.merits(score), rivals)
        if few is not comparison:
            level[places] = ~surely_behind(few.merits(score)[first], few.merits(score), len(places) - 1)
        level[places[first]] = False
        return cls(score, places[first], level)

    def mark(self, setting: int) -> Shown:
        standing = "best" if setting == self.leader else "level" if self.level[setting] else "behind"
        return Shown(standing, standing)


def typical(units: Units, score: str, summary: Summary, row: int) -> Shown:
    """A mean, or the median where a score may be infinite."""
    if score in BY_MEAN and np.isfinite(summary.mean[row]):
        return units.estimate(summary.mean[row], summary.low[row], summary.high[row])
    return units.amount(summary.median[row])


def comparison_answer(comparison: "Comparison", standings: Standings) -> str:
    few, units, score = comparison.winners or comparison, Units.of(comparison.problem), standings.score
    label = comparison.labels[standings.leader]
    row = few.sweep.index(label)
    summary, name = few.statistics(score), units.words(score_name(comparison, score))
    if not summary.median[row] > -np.inf:
        no_end = "end no episode in that time; give a larger budget, or make the measure reward_per_step"
        cause = no_end if np.isnan(summary.median[row]) else "diverge or never end"
        return sentence(comparison.problem, f"Nothing wins by its {name}: even the best one's runs {cause}")
    figure = f"{name} of {typical(units, score, summary, row).text}"
    figure = f"{'an' if figure[0] in 'eo' else 'a'} {figure}{'' if few is comparison else ' on fresh runs'}"
    if len(comparison.labels) == 1:
        return sentence(comparison.problem, f"{label} has {figure}; {_greedy(few, row, units)}")
    level = [comparison.labels[at] for at in comparison.ranking(score) if standings.level[at]]
    verb = "leads" if level else "wins"
    lead = _lead(few if len(few.labels) > 1 else comparison, label, score)
    rest = "every other is significantly worse"
    if level:
        more = [counted(len(level) - MAX_NAMED, "other")] if len(level) > MAX_NAMED else []
        rest = f"{_listed([*map(_quoted, level[:MAX_NAMED]), *more])} cannot be told from it"
    words = f"{_quoted(label)} {verb} with {figure}, {lead}; {rest}; {_greedy(few, row, units)}"
    return sentence(comparison.problem, words)


def _lead(comparison: "Comparison", label: str, score: str) -> str:
    leader, scores = comparison.sweep.index(label), comparison.scores(score)
    second = next(row for row in comparison.ranking(score) if row != leader)
    gaps = summarise(paired_gaps(scores[leader], scores[second]))
    margin = number(gaps.median) if gaps.infinite else estimate(gaps.mean, gaps.low, gaps.high).text
    where = " in the sweep" if comparison.winners else ""
    return f"ahead of {_quoted(comparison.labels[second])} by {margin}{where}"


def _greedy(comparison: "Comparison", row: int, units: Units) -> str:
    if comparison.references.model is None:
        earned = typical(units, "final", comparison.statistics("greedy_return"), row)
        return f"its greedy policy {units.words('earns')} {earned.text} an episode"
    median, best = comparison.statistics("greedy").median[row], comparison.greedy_best[row]
    words = f"its median greedy policy {scoring(units, median, main_measure(comparison.problem))}"
    if clause := belief_clause(comparison.problem, median):
        return words + clause
    name = "a short search's deterministic policy" if comparison.references.model.hidden else "the optimum"
    return words if np.isnan(best) else f"{words}, {against(units, median, best, name)}"


def _quoted(label: Any) -> str:
    """A label may hold commas."""
    return f'"{label}"' if "," in str(label) else str(label)


def _listed(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
