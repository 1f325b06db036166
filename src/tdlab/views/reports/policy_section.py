"""The part of a training report that says how good the learned policies are, and says it in a sentence."""

from dataclasses import replace
from typing import Any

import numpy as np

from tdlab.exact.evaluation.evaluate import evaluate
from tdlab.exact.evaluation.finite_horizon import MAX_HORIZON
from tdlab.experiments.statistics import summarise
from tdlab.learning.scoring.reference_values import SEARCH_SECONDS, score_of, share_reaching
from tdlab.learning.scoring.scorecard import Scorecard
from tdlab.problems.model import Model
from tdlab.views.render.document import Block, Facts, Section, Shown, Table, counted, share
from tdlab.views.reports.answers import Findings, against, gap, scoring
from tdlab.views.reports.belief_bounds import belief_clause, belief_facts
from tdlab.views.reports.prediction_section import prediction_findings
from tdlab.views.score_names import CURVES
from tdlab.views.units import REWARDS, Units


def policy_section(card: Scorecard) -> tuple[str, Section]:
    """The clause that opens the report, and the section."""
    model, result, units = card.model, card.result, Units.of(card.result.problem)
    if not card.can_play:
        note = "A saved file holds no environment. Score its policy with `tdlab evaluate PROBLEM FILE`."
        return "", Section("Learned policies", [note])
    if not (model and card.exact):
        answer, blocks = _sampled(card, units)
        terms = f"estimated from fresh episodes, γ = {result.problem.gamma:g}"
        return answer, Section(f"Learned policies ({terms})", blocks, "learned_policies")
    if (followed := result.followed) and result.agent.gamma is not None:
        model = replace(model, gamma=result.agent.gamma)
    what = "value at the start" if card.measure == "value" or model.gamma < 1 else "reward per step"
    terms = units.words(f"exact {what}, γ = {model.gamma:g}{', no time limit' if model.time_limit else ''}")
    if followed:
        answer, blocks = prediction_findings(card, model, followed, units)
        return answer, Section(f"Prediction ({terms})", blocks, "prediction")
    answer, blocks = _hidden(card, model, units) if model.hidden else _observed(card, model, units)
    answer, blocks = _with_caveats(card, model, units, (answer, blocks))
    return answer, Section(f"Learned policies ({terms})", blocks, "learned_policies")


def _row_name(card: Scorecard, exploring: bool) -> Shown:
    if not exploring:
        return Shown("greedy", card.kind)
    if card.result.followed is not None:
        return Shown("exploring", "followed")
    how = "as at the end" if card.epsilon is None else f"at ε = {card.epsilon:.3g}"
    return Shown("exploring", f"exploring {how}")


def _against_best(card: Scorecard, units: Units, best: float, name: str) -> str:
    median = summarise(card.scores()).median
    subject = f"the {card.kind} policy" if len(card.ranking) == 1 else f"the median run's {card.kind} policy"
    return f"{subject} {scoring(units, median, card.measure)}, {against(units, median, best, name)}"


def _observed(card: Scorecard, model: Model, units: Units) -> Findings:
    assert card.optimum
    rows: list[list[Any]] = []
    for exploring in card.ways:
        scores = card.scores(None, exploring)
        top = score_of((exploring and card.best_exploring) or card.optimum)
        median, optimal = summarise(scores).median, share(float(share_reaching(scores, top)))
        amounts = map(units.amount, (median, scores.max(), top))
        rows.append([_row_name(card, exploring), *amounts, gap(median, top), optimal])
        if not model.continuing:
            rows[-1].append(share((card.scores("ending_chance", exploring) < 1).mean()))
    columns = ["policy", "median", "best run", "exact best", "median gap", "runs optimal", "may never end"]
    blocks: list[Block] = [Table(columns[: len(rows[0])], rows, "policies")]
    if not card.best_exploring and len(card.ways) > 1:
        blocks.append(
            "No exact best is defined for this way of exploring, so both are held against the optimum."
        )
    return _against_best(card, units, score_of(card.optimum), "the optimum"), blocks


def _hidden(card: Scorecard, model: Model, units: Units) -> Findings:
    result, best, optimum = card.result, card.best_greedy, card.optimum
    search = card.references.deterministic(result.agent)
    assert best
    assert search
    assert optimum
    limit = None if model.continuing else min(result.budget.max_steps or MAX_HORIZON, MAX_HORIZON)
    measure = "reward_per_step" if model.continuing else "ending_chance"
    rows: list[list[Any]] = []
    for exploring in card.ways:
        name = _row_name(card, exploring)
        both = card.scores("value", exploring), card.scores(measure, exploring, limit)
        rows.append([Shown(name.value, f"{name.text}, median"), *(summarise(one).median for one in both)])
        if not exploring:
            run = card.ranking[0]
            own = result.scores("value")[run], result.scores(measure, horizon=limit)[run]
            rows.append([Shown("best run", f"{card.kind}, best run (number {run})"), *own])
    found = f"a {SEARCH_SECONDS:g} s search, {search.remembering}"
    found = f"best deterministic, {search.remembering} (proved)" if best.proved else found
    for title, problem, value, policy in (
        (Shown("best deterministic", found), model, search.value, search.policy),
        ("fully observed optimum", optimum.model, optimum.value, optimum.policy),
    ):
        rows.append([title, value, getattr(evaluate(problem, policy, limit), measure)])
    columns: dict[Any, list[Any]] = {"policy": [row[0] for row in rows]}
    if card.measure == "value":
        columns[units.label("value")] = [units.amount(row[1]) for row in rows]
    if model.continuing:
        columns[units.label("reward per step")] = [units.amount(row[2]) for row in rows]
    else:
        columns[f"ends within {limit:,} steps"] = [share(row[2]) for row in rows]

    median, one = summarise(card.scores()).median, len(card.ranking) == 1
    facts = belief_facts(model, median, "" if one else " for the median run")
    if best.proved and np.isfinite(best.score):
        as_good = float(share_reaching(card.scores(), best.score))
        facts["Runs as good"] = _of_runs(as_good, "match the best deterministic policy")
    if not model.continuing:
        endless = (card.scores("ending_chance") < 1).mean()
        facts["May never end"] = _of_runs(endless, f"of {card.kind} policies")
    about = "no deterministic policy with this memory does better; a stochastic one may"
    if not best.proved:
        about = "unfinished, so a run may beat it; `tdlab solve` searches for longer"
        if np.isfinite(search.upper_bound):
            bound = units.amount(search.upper_bound).text
            about += f", and no deterministic policy with this memory {units.words('exceeds')} {bound}"
    facts["Search"] = Shown({"proved": best.proved, "upper_bound": search.upper_bound}, about)
    rival = "the best deterministic policy" if best.proved else f"a {SEARCH_SECONDS:g} s search's policy"
    answer = _against_best(card, units, best.score, f"{rival} with {search.remembering}")
    return answer + belief_clause(model, median), [Table.of_columns(columns, "policies"), Facts(facts)]


def _with_caveats(card: Scorecard, model: Model, units: Units, findings: Findings) -> Findings:
    """What the values leave out: a time limit, how fast an infinite one grows, and divergence."""
    (answer, blocks), (run, name), result = findings, card.shown_run, card.result
    if model.time_limit and (shown := evaluate(model, result.policy(run))).limit_matters:  # type: ignore[arg-type]
        amount = units.amount(shown.value_within_limit)
        fact = amount._replace(text=f"{amount.text} for {name}")
        blocks.append(Facts({units.label("Value within limit"): fact}))
        worth = scoring(units, shown.value_within_limit)
        answer += f" (within the time limit of {model.time_limit:,} steps, {name} {worth})"
    if np.isposinf(card.values[run]):
        rate = result.scores("reward_per_step")[run]
        blocks.append(Facts({units.label("Reward per step"): units.amount(rate)}))
        answer += f" (in the long run, {name} {scoring(units, rate, 'reward_per_step')})"
    if diverged := int(result.diverged.sum()):
        blocks.append(f"{counted(diverged, 'run')} diverged, and each is scored as it was when it stopped.")
        answer += f", and {counted(diverged, 'run')} diverged"
    return answer, blocks


def _of_runs(fraction: float, words: str) -> Shown:
    return Shown(fraction, f"{share(fraction).text} {words}")


def _sampled(card: Scorecard, units: Units) -> Findings:
    result, runs, rows = card.result, card.result.furthest, list[list[Any]]()
    continuing = card.continuing
    curves = ["reward_per_step"] if continuing else ["returns", "lengths"]
    curves[1:1] = ["discounted_returns"] if result.problem.gamma < 1 else []
    for exploring in card.ways:
        played = card.played(exploring)
        # Runs differ from each other, so with several the interval is over runs, not over episodes.
        samples = [getattr(played, curve)[runs].mean(axis=1 if runs.sum() > 1 else 0) for curve in curves]
        means = [(REWARDS if c == "lengths" else units).mean(s) for c, s in zip(curves, samples, strict=True)]
        cut = [] if continuing else [share(played.cut_episodes[runs].sum() / played.episodes[runs].sum())]
        rows.append([_row_name(card, exploring), *means, *cut])
    columns = ["policy", *(units.label(CURVES[curve].column) for curve in curves), "cut short"][
        : len(rows[0])
    ]
    why = "There is no model, so nothing is exact:"
    if card.model:
        slow = "Exact scores on a model this large would take far longer than training (--exact insists), so"
        why = slow if card.wanted is None else "As asked,"
    episodes = counted(card.played().budget.size, "fresh episode")
    note = (
        f"{why} each {card.kind} policy played {episodes} of at most {card.horizon:,} steps. "
        f"± is the 95% interval over {'runs' if runs.sum() > 1 else 'episodes'}."
    )
    answer = (
        f"in fresh episodes the {card.kind} policy {units.words('earns')} {rows[0][1].text} "
        f"{'a step' if continuing else 'an episode'}, with no exact optimum to hold it against"
    )
    table, bounds = Table(columns, rows, "policies"), belief_facts(result.problem)
    return answer, [table, Facts(bounds), note] if bounds else [table, note]
