"""The part of a training report that says how good the learned policies are."""

from typing import Any

import numpy as np

from tdlab.agents.policies.tabular_policy import Policy
from tdlab.exact.evaluation.evaluate import evaluate
from tdlab.exact.evaluation.finite_horizon import MAX_HORIZON
from tdlab.exact.pomdp.histories import histories
from tdlab.experiments.statistics import summarise
from tdlab.learning.scoring.reference_values import SEARCH_SECONDS, reaches, share_reaching
from tdlab.problems.model import Model
from tdlab.support.arrays import Floats
from tdlab.views.plots.learning_curves import as_the_agent_discounts, target_table
from tdlab.views.render.document import Block, Facts, Section, Shown, Table, counted, estimate, number, share
from tdlab.views.reports.judgement import Judgement

HEADS = {
    "returns": "return",
    "discounted_returns": "discounted",
    "lengths": "episode length",
    "reward_per_step": "reward per step",
}


def policy_section(judged: Judgement) -> Section:
    model, result = judged.model, judged.result
    if not judged.can_play:
        note = "A saved file holds no environment. Score its policy with `tdlab evaluate PROBLEM FILE`."
        return Section("Learned policies", [note])
    if not (model and judged.exact):
        heading = f"Learned policies (estimated from fresh episodes, γ = {result.problem.gamma:g})"
        return Section(heading, _sampled(judged), "learned_policies")
    followed = result.followed
    model = as_the_agent_discounts(result) if followed else model
    terms = f"exact value at the start, γ = {model.gamma:g}{', no time limit' if model.time_limit else ''}"
    if followed:
        return Section(f"Prediction ({terms})", _prediction(judged, model, followed), "prediction")
    blocks = _hidden(judged, model) if model.hidden else _observed(judged, model)
    if diverged := int(result.diverged.sum()):
        blocks.append(f"{counted(diverged, 'run')} diverged, and each is scored as it was when it stopped.")
    return Section(f"Learned policies ({terms})", blocks, "learned_policies")


def mean_over(samples: Floats) -> Shown:
    summary = summarise(samples)
    return estimate(summary.mean, summary.low, summary.high)


def _name(judged: Judgement, exploring: bool) -> Shown:
    if not exploring:
        return Shown("greedy", "greedy")
    if judged.result.followed is not None:
        return Shown("exploring", "followed")
    how = "as at the end" if judged.epsilon is None else f"at ε = {judged.epsilon:.3g}"
    return Shown("exploring", f"exploring {how}")


def _observed(judged: Judgement, model: Model) -> list[Block]:
    assert judged.optimum
    rows: list[list[Any]] = []
    for exploring in judged.ways:
        values = judged.scores("value", exploring)
        top = ((exploring and judged.best_exploring) or judged.optimum).value
        median, optimal = summarise(values).median, share(float(share_reaching(values, top)))
        rows.append([_name(judged, exploring), median, values.max(), top, gap(median, top), optimal])
        if not model.continuing:
            rows[-1].append(share((judged.scores("ending_chance", exploring) < 1).mean()))
    columns = ["policy", "median", "best run", "exact best", "median gap", "runs optimal", "may never end"]
    blocks: list[Block] = [Table(columns[: len(rows[0])], rows, "policies")]
    if not judged.best_exploring:
        blocks.append(
            "No exact best is defined for this way of exploring, so both are held against the optimum."
        )
    return blocks


def gap(value: float, best: float) -> Shown:
    """How far `value` falls short of `best`. Between equal infinities there is no saying."""
    short = 0.0 if np.isfinite(best) and reaches(np.array(value), best) else float(best) - float(value)
    relative = f" ({share(short / abs(best)).text})" if 0 < short < abs(best) else ""
    return Shown(short, number(short, 3) + relative)


def _hidden(judged: Judgement, model: Model) -> list[Block]:
    result, best, optimum = judged.result, judged.best_deterministic, judged.optimum
    assert best
    assert optimum
    measure, limit = "reward_per_step", None
    if not model.continuing:
        measure, limit = "ending_chance", min(result.budget.max_steps or MAX_HORIZON, MAX_HORIZON)
    rows: list[list[Any]] = []
    for exploring in judged.ways:
        name = _name(judged, exploring)
        both = judged.scores("value", exploring), judged.scores(measure, exploring, limit)
        rows.append([Shown(name.value, f"{name.text}, median"), *(summarise(one).median for one in both)])
        if not exploring:
            run = judged.ranking[0]
            own = result.scores()[run], result.scores(measure, horizon=limit)[run]
            rows.append([Shown("best run", f"greedy, best run (number {run})"), *own])
    status = "proved" if best.proved else f"found in {SEARCH_SECONDS:g} s"
    for title, problem, answer in [
        (Shown("best deterministic", f"best deterministic, memory {best.memory} ({status})"), model, best),
        ("fully observed optimum", optimum.model, optimum),
    ]:
        rows.append([title, answer.value, getattr(evaluate(problem, answer.policy, limit), measure)])  # type: ignore[attr-defined]
    head, shown = ("reward per step", float) if model.continuing else (f"ends within {limit:,} steps", share)
    table = Table(["policy", "value", head], [[*row[:2], shown(row[2])] for row in rows], "policies")
    facts: dict[str, Any] = {}
    if best.proved and np.isfinite(best.value):
        as_good = float(share_reaching(judged.scores("value"), best.value))
        facts["Runs as good"] = _of_runs(as_good, "reach the best deterministic value")
    if not model.continuing:
        facts["May never end"] = _of_runs((judged.scores("ending_chance") < 1).mean(), "of greedy policies")
    if best.proved:
        search = "no deterministic policy with this memory has a higher value; a stochastic one may"
    else:
        search = (
            f"unfinished, so a run may beat it; no deterministic policy with this memory exceeds "
            f"{number(best.upper_bound)}, and `tdlab solve` searches for longer"
        )
    facts["Search"] = Shown({"proved": best.proved, "upper_bound": best.upper_bound}, search)
    return [table, Facts(facts)]


def _of_runs(fraction: float, words: str) -> Shown:
    return Shown(fraction, f"{share(fraction).text} {words}")


def _prediction(judged: Judgement, model: Model, followed: Policy) -> list[Block]:
    result, runs = judged.result, judged.result.furthest
    known = histories(model, followed.rows.memory, followed.rows.remember_actions)
    first = known.successors[known.offsets[len(known.rows)] + known.rows.symbol(model.starts.observation)]
    learned = np.nansum(result.q[:, first] * followed.probabilities[first], axis=2) @ model.starts.probability
    facts = {"Learned value": mean_over(learned[runs]), "Exact value": evaluate(model, followed).value}
    if result.agent.method == "q-learning":
        return [Facts(facts), "Q-learning learns the optimal values, whatever policy it follows."]
    table = target_table(result)
    if np.isfinite(table).any():
        facts["RMS error of Q"] = mean_over(result.errors(table, "rms")[runs])
        facts["Largest error of Q"] = mean_over(result.errors(table, "max")[runs])
    return [Facts(facts), "The errors count only the pairs that the policy tried."]


def _sampled(judged: Judgement) -> list[Block]:
    result, runs, rows = judged.result, judged.result.furthest, []
    continuing = bool(judged.model and judged.model.continuing)
    curves = ["reward_per_step"] if continuing else ["returns", "lengths"]
    curves[1:1] = ["discounted_returns"] if result.problem.gamma < 1 else []
    for exploring in judged.ways:
        played = judged.played(exploring)
        # Runs differ from each other, so with several the interval is over runs, not over episodes.
        samples = [getattr(played, curve)[runs].mean(axis=1 if runs.sum() > 1 else 0) for curve in curves]
        cut = [] if continuing else [share(played.cut_episodes[runs].sum() / played.episodes[runs].sum())]
        rows.append([_name(judged, exploring), *map(mean_over, samples), *cut])
    columns = ["policy", *(HEADS[curve] for curve in curves), "cut short"][: len(rows[0])]
    why = "There is no model, so nothing is exact:"
    if judged.model:
        too_slow = (
            "Exact scores on a model this large would take far longer than training (--exact insists), so"
        )
        why = too_slow if judged.wanted is None else "As asked,"
    episodes = counted(judged.played().budget.size, "fresh episode")
    note = (
        f"{why} each greedy policy played {episodes} of at most {judged.horizon:,} steps. "
        f"± is the 95% interval over {'runs' if runs.sum() > 1 else 'episodes'}."
    )
    return [Table(columns, rows, "policies"), note]
