"""Any problem as one of a fixed number of steps, whose agent also sees how many are left.

The count comes first in each observation. The last step terminates, so nothing is bootstrapped beyond it.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from tdlab.errors import InputError, check_count
from tdlab.problems import Problem
from tdlab.problems.build_model import check_model_fits
from tdlab.problems.live_environment import Box, Live
from tdlab.problems.model import DEFAULT_MAX_STEPS, Model, Outcomes, Starts
from tdlab.support.labels import MAX_LISTED, Labels, as_key

MAX_STEPS = 10**9


def with_steps_left(problem: Problem, steps: int) -> Problem:
    steps = check_count("steps_left", steps, 1, MAX_STEPS)
    if problem.time_limit is not None and problem.time_limit < steps:
        raise InputError(
            f"steps_left is {steps:,}, and {problem.name} cuts its episodes at {problem.time_limit:,} steps; "
            "give at most that, or raise its time limit."
        )
    if steps * max(problem.n_observations or 0, problem.n_states or 0) > MAX_LISTED:
        raise InputError(
            f"steps_left is {steps:,}, giving {problem.name} more than {MAX_LISTED:,} states; give fewer."
        )
    shared: dict[str, Any] = {
        "time_limit": steps if steps > DEFAULT_MAX_STEPS or not isinstance(problem, Model) else None,
        "notes": (
            *problem.notes,
            f"Episodes last up to {steps:,} steps, and the agent sees how many are left.",
        ),
    }
    if isinstance(problem, Model):
        return replace(_model(problem, steps), **shared)
    if isinstance(problem, Live):
        return _live(problem, steps, shared)
    return _simulator(problem, steps, shared)


def _label(left: int, observation: Any) -> tuple[Any, ...]:
    key = as_key(observation)
    return (left, *key) if isinstance(key, tuple) else (left, key)


def _labels(labels: Labels, steps: int) -> Labels:
    return tuple(_label(left, label) for left in range(1, steps + 1) for label in labels)


def _model(model: Model, steps: int) -> Model:
    """One copy of the model for each number of steps left, from 1 up."""
    table = model.outcomes
    starts = model.starts
    n_states = model.n_states
    n_seen = model.n_observations
    remedy = "give fewer steps; solve(horizon=...) needs far less"
    check_model_fits(f"{model.name} with {steps:,} steps left", steps * len(table.pair), remedy)
    copy = np.arange(steps).repeat(len(table.pair))
    table, following = Outcomes._make(np.tile(column, steps) for column in table), np.maximum(copy - 1, 0)
    states = _labels(model.states, steps)
    return replace(
        model,
        states=states,
        observations=_labels(model.observations, steps) if model.hidden else states,
        outcomes=table._replace(
            pair=table.pair + copy * model.legal.size,
            next_state=table.next_state + following * n_states,
            observation=table.observation + following * n_seen,
            terminated=table.terminated | (copy == 0),
        ),
        # The symbol for seeing nothing yet moves along with the others.
        starts=Starts(
            starts.probability,
            starts.state + (steps - 1) * n_states,
            starts.observation + (steps - 1) * n_seen,
        ),
        grid=None,
    )


@dataclass(frozen=True, eq=False, kw_only=True)
class CountedLive(Live):
    """`make` still gives the environment without the count."""

    steps: int

    @contextmanager
    def open(self, seed: int, run: int, reset_seed: int) -> Iterator["_Counting"]:
        with super().open(seed, run, reset_seed) as env:
            yield _Counting(env, self.steps, np.append if isinstance(self.observations, Box) else _label)


def _live(problem: Live, steps: int, shared: dict[str, Any]) -> CountedLive:
    if isinstance(problem, CountedLive):
        raise InputError(f"{problem.name} already shows the steps left; give steps_left once.")
    seen, own = problem.observations, {field.name: getattr(problem, field.name) for field in fields(Live)}
    counted = Box((0, *seen.low), (steps, *seen.high)) if isinstance(seen, Box) else _labels(seen, steps)
    own |= shared | {"observations": counted, "identity": {**problem.identity, "steps_left": str(steps)}}
    return CountedLive(**own, steps=steps)


class _Counting:
    def __init__(self, env: Any, steps: int, join: Callable[[int, Any], Any]) -> None:
        self._env, self._steps, self._left, self._join = env, steps, steps, join

    def reset(self, seed: int | None) -> tuple[Any, Any]:
        observation, info = self._env.reset(seed)
        self._left = self._steps
        return self._join(self._left, observation), info

    def step(self, action: Any) -> tuple[Any, ...]:
        observation, reward, terminated, truncated, info = self._env.step(action)
        self._left -= 1
        return (
            self._join(max(self._left, 1), observation),
            reward,
            terminated or self._left == 0,
            truncated,
            info,
        )


def _simulator(simulator: Any, steps: int, shared: dict[str, Any]) -> Problem:
    """New functions around the simulator's own, which are compiled as a user's would be."""
    from tdlab.problems.simulators.calls import takes_rng
    from tdlab.problems.simulators.python_simulator import is_predicate
    from tdlab.problems.simulators.simulator import Simulator

    if not isinstance(simulator, Simulator):
        raise simulator.lacks_code()
    (first, move, look), example = simulator.program.functions, simulator.program.example
    own_reset: Any = (lambda rng: first(rng=rng)) if takes_rng(first) else lambda rng: first()
    own_step: Any = (
        (lambda s, a, rng: move(s, a, rng=rng)) if takes_rng(move) else lambda s, a, rng: move(s, a)
    )
    own_observe: Any = (lambda s, rng: look(s, rng=rng)) if takes_rng(look) else lambda s, rng: look(s)
    join, inner = _joining(example)
    join_seen, _ = _joining(own_observe(example, np.random.default_rng(0)))

    def reset(rng: Any) -> Any:
        return join(steps, own_reset(rng))

    def step(state: Any, action: Any, rng: Any) -> Any:
        next_state, reward, terminated = own_step(inner(state), action, rng)
        return join(state[0] - 1, next_state), reward, bool(terminated) or state[0] == 1

    def observe(state: Any, rng: Any) -> Any:
        return join_seen(state[0], own_observe(inner(state), rng))

    # Only tdlab's own simulators may be cached under their module's name.
    reset.__module__ = "steps_left"
    low, high, discrete = simulator.program.ranges
    parts = [(1 if discrete else 0, steps), *zip(low.tolist(), high.tolist(), strict=True)]
    seen = [range(int(a), int(b) + 1) for a, b in parts] if discrete else parts
    own = {name: getattr(simulator, name) for name in ("actions", "gamma", "name")} | shared
    if allows := simulator.program.legal:
        own["legal"] = (
            (lambda state, action: allows(inner(state), action))
            if is_predicate(allows)
            else lambda state: allows(inner(state))
        )
    return Simulator(reset, step, observe=observe, observations=seen, **own)


def _joining(example: Any) -> tuple[Any, Any]:
    """Functions that put a count before a value like `example`, and that take the value out again."""
    if not isinstance(example, np.ndarray):
        return (lambda count, value: (count, value)), lambda joined: joined[1]
    blank = np.zeros_like(example)
    return (
        lambda count, value: np.concatenate((np.full(1, 1.0 * count), 1.0 * value.ravel())),
        lambda joined: joined[1:].astype(blank.dtype).reshape(blank.shape),
    )
