"""Evaluating any policy without a model, by playing fresh episodes."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np

from tdlab.agents.action_masks import as_mask
from tdlab.agents.features.tabular import Rows
from tdlab.agents.policies.base import BasePolicy
from tdlab.agents.policies.function_policy import FunctionPolicy
from tdlab.agents.policies.linear_policy import TilePolicy
from tdlab.agents.policies.plan import Plan
from tdlab.agents.policies.tabular_policy import Policy
from tdlab.errors import InputError, call, check_count
from tdlab.exact.evaluation.align_policy import match_policy, match_rows
from tdlab.learning.engine.batch import seed_or_new
from tdlab.problems import Problem
from tdlab.problems.live_environment import Box
from tdlab.problems.model import DEFAULT_MAX_STEPS, Model
from tdlab.problems.seeding import seeded
from tdlab.support.arrays import Bools, Floats, Ints
from tdlab.support.confidence_interval import margin_of_error
from tdlab.support.labels import Numbering, own_copy, quoted

EPISODES, ENDLESS_EPISODES = 1_000, 30
"""How many are played by default, and how many if none ends, since each then takes so long."""


@dataclass(frozen=True, eq=False, repr=False)
class Rollouts:
    """Estimates from sampled episodes, under the names that an exact evaluation uses."""

    problem: Problem
    seed: int
    horizon: int
    """No episode was played for longer."""
    returns: Floats
    discounted_returns: Floats
    lengths: Ints
    terminated: Bools
    cut: Bools
    """The episodes that a time limit ended, rather than the problem or a horizon that was asked for."""

    def __repr__(self) -> str:
        low, high = self.interval
        name = "value within the time limit" if self.cut.any() else "value"
        return (
            f"<Rollouts on {self.problem.name}: {name} {self.value:.6g} (95% interval {low:.6g} to "
            f"{high:.6g}), estimated from {len(self.returns):,} fresh episodes>"
        )

    @property
    def value(self) -> float:
        """The mean discounted return of the episodes as they were played."""
        return float(self.discounted_returns.mean())

    @property
    def value_within_limit(self) -> float:
        return self.value

    @property
    def value_without_limit(self) -> float:
        """NaN if a time limit cut any episode, since what would have followed is not known."""
        return math.nan if self.cut.any() else self.value

    @property
    def interval(self) -> tuple[float, float]:
        """The 95% confidence interval for `value`."""
        margin = float(margin_of_error(self.discounted_returns.std(ddof=1), len(self.returns)))
        return self.value - margin, self.value + margin

    @property
    def expected_return(self) -> float:
        return float(self.returns.mean())

    @property
    def reward_per_step(self) -> float:
        return float(self.returns.sum() / self.lengths.sum())

    @property
    def ending_chance(self) -> float:
        return float(self.terminated.mean())

    @property
    def expected_steps(self) -> float:
        return float(self.lengths.mean())

    @property
    def notes(self) -> tuple[str, ...]:
        """What a reader of the numbers should know."""
        notes = [f"These are estimates from fresh episodes of at most {self.horizon:,} steps."]
        if self.cut.any():
            notes.append(
                f"A time limit cut {self.cut.sum():,} of {len(self.cut):,} episodes, so `value` is the value "
                "within the limit, and the value without it is not known."
            )
        return (*notes, *self.problem.notes)


def episodes_to_play(episodes: int | None) -> int:
    return EPISODES if episodes is None else check_count("episodes", episodes, 2, 10**9)


def roll_out(
    problem: Problem, policy: Any, episodes: int | None, horizon: int | None, seed: int | None
) -> Rollouts:
    count = episodes_to_play(episodes)
    if isinstance(policy, Plan):
        horizon = policy.steps_to_score(horizon)
    asked = None if horizon is None else check_count("horizon", horizon)
    longest = min(filter(None, (asked, problem.time_limit)), default=DEFAULT_MAX_STEPS)
    seed = seed_or_new(seed)
    env_seed, policy_seed = np.random.SeedSequence(seed).generate_state(2).tolist()
    actor, number_of = _actor(problem, policy), Numbering("action", problem.actions)
    flatten = isinstance(actor, TilePolicy)  # it would take a Box of shape (1, d) for a batch

    def play(episode: int) -> tuple[float, float, int, bool, bool]:
        observation, info = env.reset(seed=None if episode else env_seed)
        actor.reset(None if episode else policy_seed)
        total = discounted = 0.0
        for length in range(1, longest + 1):
            mask = None if isinstance(problem, Model) else info.get("action_mask")
            legal = None if mask is None else as_mask(mask, problem.actions, from_info=True)
            chosen = actor.act(np.ravel(observation) if flatten else observation, legal)
            action = problem.actions[number_of(chosen)]
            observation, reward, terminated, truncated, info = env.step(own_copy(action))
            total += float(reward)
            discounted += problem.gamma ** (length - 1) * float(reward)
            if terminated or truncated:
                break
        if not np.isfinite(total):
            raise InputError(
                f"{problem.name} gave a reward that is not finite in episode {episode}; correct it."
            )
        return total, discounted, length, bool(terminated), not terminated and length != asked

    def play_all() -> list[tuple[float, float, int, bool, bool]]:
        first = list(map(play, range(min(count, ENDLESS_EPISODES))))
        if episodes is None and all(cut and length >= DEFAULT_MAX_STEPS for _, _, length, _, cut in first):
            return first
        return [*first, *map(play, range(len(first), count))]

    with _opened(problem, seed, env_seed) as env:
        played = call(f"playing {problem.name}", play_all)
    return Rollouts(problem, seed, longest, *(np.array(column) for column in zip(*played, strict=True)))


@contextmanager
def _opened(problem: Problem, seed: int, env_seed: int) -> Iterator[Any]:
    if isinstance(problem, Model):
        with seeded([env_seed], {}):  # for a policy that draws from the global generators
            yield _LabelledEnv(problem)
    else:
        with problem.open(seed, 0, env_seed) as env:
            yield env


def _actor(problem: Problem, policy: Any) -> Any:
    """Something with `reset` and `act`."""
    if callable(policy) or isinstance(policy, Mapping):
        return FunctionPolicy(policy, problem.actions)
    if isinstance(problem, Model) and not isinstance(policy, Plan):
        product, probabilities = match_policy(problem, policy)
        return Policy(product.rows, probabilities)
    if isinstance(policy, Policy | Plan):
        _check_sizes(problem, policy.rows)
    if isinstance(policy, BasePolicy):
        return deepcopy(policy)  # acting changes a policy's memory and generator
    if isinstance(problem.observations, Box):
        raise InputError(f"{problem.name} has continuous observations; give a learned policy or a function.")
    rows = Rows.plain(problem.observations, problem.actions)
    return Policy(rows, match_rows(problem.name, rows, policy))


def _check_sizes(problem: Problem, rows: Rows) -> None:
    """Mere numbers fit any problem, so only their count can show that a policy is for another."""
    for kind, count in (("observations", problem.n_observations), ("actions", problem.n_actions)):
        if isinstance(labels := getattr(rows, kind), range) and count and len(labels) != count:
            raise InputError(
                f"the policy is for {len(labels):,} {kind} and {problem.name} has {count:,}; "
                "give a policy for this problem."
            )


class _LabelledEnv:
    """A model's environment, stepped by the model's own names in place of numbers."""

    def __init__(self, model: Model) -> None:
        from tdlab.formats.gym.to_gymnasium import ModelEnv

        self._env: Any = ModelEnv(model)
        self._observations, self._number_of = (*model.observations, None), Numbering("action", model.actions)

    def reset(self, seed: int | None) -> tuple[Any, ...]:
        return self._labelled(*self._env.reset(seed=seed))

    def step(self, action: Any) -> tuple[Any, ...]:
        outcome = self._env.step(self._env.action_space.start + self._number_of(action))
        if outcome[-1]["illegal_action"]:
            raise InputError(f"the policy took action {quoted(action)} where it is not legal; correct it.")
        return self._labelled(*outcome)

    def _labelled(self, observation: int, *rest: Any) -> tuple[Any, ...]:
        return self._observations[observation - self._env.observation_space.start], *rest
