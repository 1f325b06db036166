"""Whether training was enough: by fresh play where there is no model, and by the gap where there is."""

import numpy as np

from tdlab.learning.budget import horizon_of
from tdlab.learning.result import Result
from tdlab.learning.scoring.reference_values import score_of
from tdlab.learning.scoring.scorecard import Scorecard
from tdlab.learning.train import EARLIER, has_default_rates
from tdlab.learning.tuning.pilots import MIN_EPISODES, Earned, Pilots
from tdlab.learning.tuning.rounds import heats_for
from tdlab.support.arrays import Floats
from tdlab.support.labels import quoted
from tdlab.support.resource_limits import usable_cores
from tdlab.views.render.document import Block, Facts, Section, Shown, Table
from tdlab.views.units import Units

LARGE_GAP = 0.05
"""Of the optimum."""
PLAYED_SHARE, MAX_PLAYED = 0.05, 200_000
"""Each run's policies play for this share of the steps that it trained, up to so many."""
MIN_PLAYED = 1_000


def convergence_section(card: Scorecard) -> tuple[str, Section]:
    """A clause for the report's answer if there is something to warn of, and the section."""
    result, clause, blocks = card.result, "", list[Block]()
    if result.finished and result.followed is None and not result.diverged.any():
        if card.model is None and card.can_play:
            clause, blocks = _by_play(card)
        elif card.model and card.exact and _falls_short(card):
            blocks = [Facts({"Remedy": _remedy(result)})]
    return clause, Section("Was training enough?", blocks, "progress")


def _falls_short(card: Scorecard) -> bool:
    assert card.model
    if card.model.hidden:
        best = card.best_greedy.score if card.best_greedy else -np.inf
    else:
        best = score_of(card.optimum) if card.optimum else -np.inf
    scores = np.sort(card.scores())
    return bool(np.isfinite(best) and scores[len(scores) // 2] < best - LARGE_GAP * abs(best) - 1e-9)


def _remedy(result: Result) -> str:
    unit, size = result.budget.unit, 4 * result.budget.size
    if not heats_for(result.budget):
        rates = "" if has_default_rates(result) else ", with α and ε"
        return f"give more {unit}, or leave the budget out{rates}"
    if result.tuning and has_default_rates(result):
        return f"train for longer: resume with {unit}={size} (--{unit} {size})"
    return "leave out α and ε, and pilots will choose them, with the starting Q and λ"


def _by_play(card: Scorecard) -> tuple[str, list[Block]]:
    result, units = card.result, Units.of(card.result.problem)
    horizon = min(card.horizon, horizon_of(result.problem.gamma), 4 * int(card.played().lengths.max()) + 100)
    fewest = max(MIN_EPISODES * horizon, MIN_PLAYED)
    steps = max(min(int(PLAYED_SHARE * result.steps.mean()), MAX_PLAYED), 2 * fewest)
    pilots = Pilots(result.problem, result.seed + 1, usable_cores(), horizon=horizon)

    last = _pooled(pilots.play(result.batch, steps))
    rows = {Shown("greedy", "greedy, at the end"): last}
    kept, earlier = result.earlier or result.checkpoints, None
    for index in np.flatnonzero(kept.times <= EARLIER * result.budget.size)[-1:]:
        if not np.isnan(values := kept.values[:, index]).all(axis=(1, 2)).any():
            earlier = _pooled(pilots.play(result.batch, steps, _filled(values)))
            rows[Shown("earlier", f"greedy, after {kept.times[index]:,} {result.budget.unit}")] = earlier
    random, constant = pilots.play_blindly(result.agent, result.budget, max(steps // 4, fewest))
    action = max(constant, key=lambda one: constant[one].value)
    tried = "" if len(constant) == result.problem.n_actions else f" of {len(constant)} tried"
    name = f"best constant action{tried}: {quoted(result.problem.actions[action])}"
    rows |= {Shown("constant", name): constant[action], Shown("random", "random play"): random}

    improving = earlier is not None and last.beats(earlier)
    rivals = {"the best constant action": constant[action], "random play": random}
    unbeaten = [name for name, rival in rivals.items() if not last.beats(rival)]
    beats = f"not measurably: {' and '.join(unbeaten)}" if unbeaten else "yes"
    facts: dict[str, Shown | str] = {"Beats blind play": Shown(not unbeaten, beats)}
    if earlier is not None:
        facts["Still improving"] = Shown(improving, "yes" if improving else "not measurably")
    if improving or any(rival.beats(last) for rival in rivals.values()):
        facts["Remedy"] = _remedy(result)
    per_step = result.problem.gamma == 1 and card.continuing
    table = [[name, _amount(units, earned, per_step)] for name, earned in rows.items()]
    total = "discounted return" if result.problem.gamma < 1 else "return"
    head = units.label("reward per step" if per_step else total)
    note = f"Fresh episodes of at most {horizon:,} steps. ± is two standard errors over episodes."
    warnings = ["it was still improving"] if improving else []
    warnings += [f"it does not measurably beat {name}" for name in unbeaten[:1]]
    return ", and ".join(warnings), [Table(["policy", head], table, "policies"), Facts(facts), note]


def _filled(values: Floats) -> Floats:
    """A pair that a mask has always ruled out so far is the last choice."""
    return np.where(np.isnan(values), np.nanmin(values), values)


def _pooled(runs: list[Earned]) -> Earned:
    """The mean over runs, as if one had played all the episodes."""
    mean = Earned._make(np.mean(runs, axis=0).tolist())
    return mean._replace(episodes=mean.episodes * len(runs))


def _amount(units: Units, earned: Earned, per_step: bool) -> Shown:
    steps = earned.length if per_step else 1
    margin = 0.0 if earned.certain else 2 * earned.error / steps
    mean = earned.discounted_return / steps
    return units.estimate(mean, mean - margin, mean + margin)
