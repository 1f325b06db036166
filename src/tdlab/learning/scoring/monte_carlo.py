"""Scoring any policy without a model, by playing fresh episodes."""

from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np

from tdlab.agents.action_masks import as_mask
from tdlab.agents.features.tabular import Rows
from tdlab.agents.policies.linear_policy import TilePolicy
from tdlab.agents.policies.tabular_policy import Policy
from tdlab.errors import InputError, call, check_count
from tdlab.learning.engine.batch import seed_or_new
from tdlab.problems.live_environment import Box, Live, Sampled
from tdlab.problems.simulators.simulator import Simulator
from tdlab.support.arrays import Bools, Floats, Ints
from tdlab.support.confidence_interval import margin_of_error
from tdlab.support.labels import Numbering, as_key, own_copy

EPISODES = 1000


@dataclass(frozen=True, eq=False, repr=False)
class Rollouts:
    """Estimates from sampled episodes, under the names that an exact evaluation uses."""

    problem: Sampled
    seed: int
    horizon: int
    returns: Floats
    discounted_returns: Floats
    lengths: Ints
    terminated: Bools

    def __repr__(self) -> str:
        low, high = self.interval
        return (
            f"<Rollouts on {self.problem.name}: value {self.value:.6g} "
            f"(95% interval {low:.6g} to {high:.6g}), "
            f"estimated from {len(self.returns):,} fresh episodes, as there is no model>"
        )

    @property
    def value(self) -> float:
        """The mean discounted return."""
        return float(self.discounted_returns.mean())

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


def roll_out(
    problem: Sampled,
    policy: Any,
    episodes: int = EPISODES,
    horizon: int | None = None,
    seed: int | None = None,
) -> Rollouts:
    episodes = check_count("episodes", episodes, 2, 10**9)
    horizon = problem.max_steps if horizon is None else check_count("horizon", horizon)
    seed = seed_or_new(seed)
    env_seed, policy_seed = np.random.SeedSequence(seed).generate_state(2).tolist()
    act, reset = _actor(problem, policy)
    if not isinstance(problem, Live | Simulator):
        raise problem.lacks_code()
    env = call(problem.name, problem.make)
    masks = isinstance(problem, Live) and problem.action_mask

    def play(episode: int) -> tuple[float, float, int, bool]:
        observation, info = env.reset(seed=None if episode else env_seed)
        reset(None if episode else policy_seed)
        total = discounted = 0.0
        for length in range(1, horizon + 1):
            action = act(observation, info.get("action_mask") if masks else None)
            observation, reward, terminated, truncated, info = env.step(action)
            total += float(reward)
            discounted += problem.gamma ** (length - 1) * float(reward)
            if terminated or truncated:
                break
        if not np.isfinite(total):
            raise InputError(
                f"{problem.name} gave a reward that is not finite in episode {episode}; correct it."
            )
        return total, discounted, length, bool(terminated)

    try:
        played = call(f"playing {problem.name}", lambda: [play(episode) for episode in range(episodes)])
    finally:
        if isinstance(problem, Live) and not problem.shared:
            env.close()
    return Rollouts(problem, seed, horizon, *(np.array(column) for column in zip(*played, strict=True)))


def _actor(problem: Sampled, policy: Any) -> tuple[Callable[[Any, Any], Any], Callable[[int | None], None]]:
    """A function from (observation, mask) to a checked action, and one that begins an episode."""
    number_of = Numbering("action", problem.actions)

    def checked(action: Any) -> Any:
        return own_copy(problem.actions[number_of(action)])

    if isinstance(policy, Mapping):
        return lambda observation, _: checked(policy[as_key(observation)]), lambda _: None
    if callable(policy):
        return lambda observation, _: checked(policy(observation)), lambda _: None
    if not isinstance(policy, Policy | TilePolicy):
        from tdlab.exact.evaluation.align_policy import match_rows

        if isinstance(problem.observations, Box):
            raise InputError(
                f"{problem.name} has continuous observations; give a learned policy or a function."
            )
        rows = Rows.plain(problem.observations, problem.actions)
        policy = Policy(rows, match_rows(problem.name, rows, policy))
    elif isinstance(policy, Policy):
        _check_sizes(problem, policy.rows)
    own = deepcopy(policy)  # acting changes a policy's memory and generator

    def act(observation: Any, mask: Any) -> Any:
        legal = None if mask is None else as_mask(mask, problem.actions, from_info=True)
        return checked(own.act(observation, legal))

    return act, own.reset


def _check_sizes(problem: Sampled, rows: Rows) -> None:
    """Mere numbers fit any problem, so only their count can show that a policy is for another."""
    for kind, count in (("observations", problem.n_observations), ("actions", problem.n_actions)):
        if isinstance(labels := getattr(rows, kind), range) and count and len(labels) != count:
            raise InputError(
                f"the policy is for {len(labels):,} {kind} and {problem.name} has {count:,}; "
                "give a policy for this problem."
            )
