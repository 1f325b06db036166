"""What figures and reports call each curve and score."""

from typing import TYPE_CHECKING, NamedTuple

from tdlab.experiments.run_shard import SPANS
from tdlab.learning.scoring.reference_values import main_measure

if TYPE_CHECKING:
    from tdlab.experiments.comparison import Comparison


class Names(NamedTuple):
    axis: str
    column: str
    exact: str
    """The attribute of an `Evaluation` that the curve estimates."""


CURVES = {
    "returns": Names("Return per episode", "return", "expected_return"),
    "discounted_returns": Names("Discounted return per episode", "discounted", "value"),
    "lengths": Names("Steps per episode", "episode length", "expected_steps"),
    "reward_per_step": Names("Reward per step", "reward per step", "reward_per_step"),
}
"""By the attribute of a `Result`."""
MEASURES = {
    "return": CURVES["returns"],
    "discounted_return": CURVES["discounted_returns"],
    "reward_per_step": CURVES["reward_per_step"],
}
"""By a comparison's measure."""


def score_name(comparison: "Comparison", score: str) -> str:
    """Such as "final return per episode", or "greedy value"."""
    if score == "error":
        return "RMS error of Q"
    if score in SPANS:
        return f"{score} {MEASURES[comparison.conditions.measure].axis.lower()}"
    policy, _, measure = score.partition("_")
    return f"{policy} {(measure or main_measure(comparison.problem)).replace('_', ' ')}"
