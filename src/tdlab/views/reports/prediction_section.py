"""The part of a training report that says how well the values of a followed policy were learned."""

import numpy as np

from tdlab.agents.policies.tabular_policy import Policy
from tdlab.errors import InputError
from tdlab.exact.evaluation.evaluate import evaluate
from tdlab.exact.linear_td import FixedPoint, fixed_point
from tdlab.exact.pomdp.histories import histories_of
from tdlab.learning.scoring.reference_values import limit_of, main_score
from tdlab.learning.scoring.scorecard import Scorecard
from tdlab.problems.memory_bits import model_with
from tdlab.problems.model import Model
from tdlab.views.render.document import Facts, Shown
from tdlab.views.reports.answers import Findings, scoring
from tdlab.views.units import REWARDS, Units


def prediction_findings(card: Scorecard, model: Model, behaviour: Policy, units: Units) -> Findings:
    result, runs, subject, target = card.result, card.result.furthest, "the policy", behaviour
    if isinstance(result.agent.target_policy, np.ndarray):
        subject, target = "the target policy", Policy(behaviour.rows, result.agent.target_policy)
    truth = evaluate(model, target)
    if main_score(truth)[0] != "value":
        answer = f"{subject} {scoring(units, truth.reward_per_step, 'reward_per_step')}"
        rate = Facts({units.label("Reward per step"): units.amount(truth.reward_per_step)})
        return answer, [rate, "It never ends, so at γ = 1 there is no finite Q to learn; give a lower gamma."]
    model = model_with(model, target.rows.actions)
    known = histories_of(model, target.rows)
    first = known.successors[known.offsets[len(known.rows)] + known.rows.symbol(model.starts.observation)]
    values = np.nansum(result.q[:, first] * target.probabilities[first], axis=2) @ model.starts.probability
    learned = units.mean(values[runs])
    facts = {units.label("Learned value"): learned, units.label("Exact value"): units.amount(truth.value)}
    answer = f"{subject} {scoring(units, truth.value)}, and the learned table puts it at {learned.text}"
    if (limit := limit_of(result.agent, following=True)) and limit.epsilon is not None:
        which = (
            f"those of the best policy at ε = {limit.epsilon:g}" if limit.epsilon else "the optimal values"
        )
        return answer, [Facts(facts), f"{result.agent.title} learns {which}, whatever policy it follows."]
    if (table := card.limiting_table) is None or not np.isfinite(table).any():
        return answer, [Facts(facts)]
    facts["RMS error of Q"] = REWARDS.mean(result.errors(table, "rms")[runs])
    facts["Largest error of Q"] = REWARDS.mean(result.errors(table, "max")[runs])
    if found := _fixed_point(card, model, behaviour):
        least = float(np.sqrt(np.nanmean(np.square(found.q - table)[model.reachable])))
        words = "the expected update diverges from it" if found.diverges else f"its RMS error is {least:.4g}"
        facts["TD fixed point"] = Shown({"diverges": found.diverges, "rms_error": least}, words)
        answer += "; with these features the expected update diverges" if found.diverges else ""
    return answer, [Facts(facts), "The errors count only the pairs that the policy tried."]


def _fixed_point(card: Scorecard, model: Model, behaviour: Policy) -> FixedPoint | None:
    """Where the agent has features, and makes the update that `fixed_point` describes."""
    agent, matrix = card.result.agent, card.result.batch.layout.matrix
    plain = agent.method in ("sarsa", "expected-sarsa", "importance-sampling") and agent.n_step == 1
    if matrix is None or not plain or (agent.lam and agent.trace != "accumulating"):
        return None
    try:
        return fixed_point(model, matrix, behaviour, agent.target_policy, agent.lam)
    except InputError:  # hidden state, or too many features, which must not cost the user the report
        return None
