"""Programs in the styles of public code, and a textbook's listings with faults planted. They are not ours.

Set AUDIT_CASES to their folder to run these.
"""

import os
from pathlib import Path

import pytest

from tests.auditor.running import SEEDS, audit_here, found

CASES = Path(os.environ.get("AUDIT_CASES", "absent"))
WRONG = {"wrong-rule": "error"}
DUE = {
    "double_q_own_world": ("double Q-learning", WRONG),
    "monte_carlo": ("Monte Carlo control", WRONG),
    "linear_features": ("linear function approximation", {}),
    "never_explores": (None, {"no-exploration": "error"}),
    "internal_error_int_entry": (None, {}),
    "first_visit_overwrite": ("sarsa", {"unexplained-update": "error", "terminal-bootstrap": "warning"}),
    "traces_one_cell": ("sarsa", {"unexplained-update": "error", "traces-kept": "error"}),
    "stray_step": ("sarsa", {"stale-state": "error"}),
    "own_world_unmasked": ("sarsa", {"terminal-bootstrap": "warning"}),
    "greedy_target": ("q-learning", {"greedy-target": "error"}),
    "redrawn_action": ("sarsa", {"redrawn-action": "error"}),
    "terminal_bootstrap": ("sarsa", {"terminal-bootstrap": "warning"}),
    "tie_bias": ("sarsa", {"tie-bias": "warning"}),
    "greedy_evaluation": ("sarsa", {"greedy-evaluation": "warning"}),
}
PROGRAMS = [path for path in sorted(CASES.rglob("*.py")) if path.stem not in ("__init__", "choosing")]


@pytest.mark.parametrize("path", PROGRAMS, ids=lambda path: path.stem)
def test_the_verdict_is_the_one_due(path):
    due = DUE.get(path.stem.removeprefix("tiny_").removeprefix("cliff_"), ("sarsa", {}))
    reports = [audit_here(path, name="train" if "named" in path.stem else None, seed=seed) for seed in SEEDS]
    wrong = [str(report) for report in reports if (report.rule or report.other, found(report)) != due]
    assert not wrong, f"{len(wrong)} of {len(reports)} seeds: {wrong[0]}"
