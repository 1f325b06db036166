"""A small random MDP, for code that samples from matrices. Each part takes the shape that the code uses."""

import ast
import re
from typing import Any

import numpy as np

from tdlab.auditor.harness import usage
from tdlab.auditor.variable_names import ENDING, mentions, role_of

_ENDS = 0.15  # the probability that a step reaches the terminal state


def model_part(name: str, size: tuple[int, int], seed: int) -> Any:
    """What a model has by this name. Its last state is terminal. None if its use says nothing."""
    (n_states, n_actions), rng = size, np.random.default_rng(seed)
    terminal, uses = n_states - 1, usage.uses(name)
    transitions = rng.dirichlet(np.ones(terminal), size) * (1 - _ENDS)
    transitions = np.dstack([transitions, np.full(size, _ENDS)])

    def step(*pair: int) -> tuple[int, float, bool]:
        state = int(rng.choice(n_states, p=transitions[pair[-2:]]))
        return state, rng.normal(-1), state == terminal

    if calls := [use.outer for use in uses if use.within(ast.Call)]:
        unpacked = max(len(getattr(getattr(c.outer.node, "targets", [0])[0], "elts", ())) for c in calls)
        if unpacked:
            return lambda *pair: (*step(*pair), False, {})[:unpacked]
        if ENDING.search(name) and calls[0].node.args:
            return lambda state: state == terminal
        if re.search("(?i)actions|moves", name):
            return lambda *_: list(range(n_actions))
        if mentions(name, "reward"):
            return lambda *_: rng.normal(-1)
        if mentions(name, "state"):
            return lambda *pair: step(*pair)[0] if len(pair) > 1 else 0
        return None
    keys, result = max((use.indexed() for use in uses), key=lambda pair: len(pair[0]), default=([], None))
    if keys and result:
        axes = [int(role_of(usage.name_of(key)) == "action") for key in keys]
        shape = [size[axis] for axis in axes]
        if result.receiver in ("p", "weights", "cumsum") or isinstance(keys[-1], ast.Slice):
            return transitions.swapaxes(0, 1) if axes[0] else transitions
        if ENDING.search(name):
            return np.arange(n_states) == terminal
        if re.search("(?i)next|trans|succ|^[TP]$", name):
            return rng.permuted(np.resize(np.arange(n_states), shape), axis=0)
        return rng.normal(-1, 1, shape)
    if any(use.is_container for use in uses):
        return [terminal]
    if name in ("S", "A"):
        return n_states if name == "S" else n_actions
    if ENDING.search(name):
        return terminal
    starts = (use.outer.node for use in uses if isinstance(use.outer.node, ast.Assign))
    is_start = any(role_of(usage.name_of(node.targets[0])) == "state" for node in starts)
    return 0 if is_start or role_of(name) == "state" else None
