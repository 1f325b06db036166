"""For a table that cannot be watched: find the rule whose replay of the probe ends in the table returned.

This fits only constant settings with no traces, and cannot follow a redrawn action.
"""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np

from tdlab.auditor.audit_report import RULES
from tdlab.auditor.recording.observations import Table, Transition, Write
from tdlab.auditor.recording.q_snapshots import entries, freeze, is_table
from tdlab.support.arrays import Floats

_MOST_STEPS = 3000


def _replay(
    transitions: list[Transition], q: list[list[float]], rule: str, masks: bool, settings: Floats
) -> Iterator[Write]:
    alpha, gamma, epsilon = settings.tolist()
    for index, (state, action, reward, next_state, terminated, _, _) in enumerate(transitions):
        row, old = q[next_state], q[state][action]
        if terminated:
            future = 0.0 if masks else max(row)
        elif rule == "sarsa":
            future = row[transitions[min(index + 1, len(transitions) - 1)].action]
        else:
            future = (
                max(row) if rule == "q-learning" else (1 - epsilon) * max(row) + epsilon * sum(row) / len(row)
            )
        q[state][action] = float(old + alpha * (reward + gamma * future - old))
        yield Write({(state, action): (old, q[state][action])}, (state, action), None, {}, index + 1)


def reconstruct(result: Any, transitions: list[Transition]) -> Table | None:
    """The history of the table in `result`, if some rule reproduces that table."""
    from scipy.optimize import least_squares

    returned = next(filter(is_table, result if isinstance(result, tuple) else (result,)), None)
    final: dict[Any, float] = entries(freeze(returned)) if returned is not None else {}
    keys = [*final, *((t.state, t.action) for t in transitions), *((t.next_state, 0) for t in transitions)]
    numbered = all(len(key) == 2 and all(type(i) is int and 0 <= i < 1000 for i in key) for key in keys)
    if (
        not final
        or not numbered
        or len(transitions) > _MOST_STEPS
        or not np.isfinite([*final.values()]).all()
    ):
        return None
    never_left = {t.next_state for t in transitions} - {t.state for t in transitions}
    initial = np.full(np.max(keys, axis=0) + 1, next((final.get((s, 0), 0.0) for s in never_left), 0.0))

    def misfit(settings: Floats, /, rule: str, masks: bool) -> list[float]:
        q = initial.tolist()
        for _ in _replay(transitions, q, rule, masks, settings):
            pass
        return [q[state][action] - value for (state, action), value in final.items()]

    for masks, rule in product((True, False), sorted(RULES, key=lambda rule: "expected" in rule)):
        fit = least_squares(misfit, [0.3, 0.8, 0.2], bounds=(0, 1.01), args=(rule, masks), max_nfev=40)
        if np.abs(fit.fun).max() < 1e-5:
            writes = list(_replay(transitions, initial.tolist(), rule, masks, np.round(fit.x, 5)))
            return Table("q", None, False, 0, initial, writes=writes, changed=len(writes))
    return None
