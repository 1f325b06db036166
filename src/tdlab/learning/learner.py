"""The learning step for users' own loops."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from tdlab.agents.action_masks import as_mask
from tdlab.agents.agent import Agent
from tdlab.agents.agent_archive import pack_agent, unpack_agent, with_code
from tdlab.agents.features.coder import Coder
from tdlab.agents.features.tabular import Rows
from tdlab.agents.methods.registry import as_agent
from tdlab.agents.methods.rule import Rule
from tdlab.agents.policies.linear_policy import TilePolicy
from tdlab.agents.policies.tabular_policy import Policy
from tdlab.errors import InputError, check_seed
from tdlab.formats.gym.spaces import action_labels, labels_of
from tdlab.formats.problem_archive import pack_problem, unpack_problem
from tdlab.kernels.online_loop import DIVERGED, ENDED
from tdlab.kernels.run_state import BEGINS, DRAW, ILLEGAL
from tdlab.learning.budget import POLICY_ALPHA, TABLE_RATE, Budget, scaled_rate
from tdlab.learning.engine.batch import Batch, seed_or_new
from tdlab.learning.engine.batch_state import restore, state_arrays
from tdlab.learning.engine.choose_features import Layout, followed_policy, layout_for, with_matched_target
from tdlab.learning.engine.stepper import Stepper, transition_kind
from tdlab.learning.engine.transitions import transitions_from_columns
from tdlab.learning.learned_policies import divergence_message, policy_of, values_named
from tdlab.learning.result_archive import checked_policy
from tdlab.learning.warm_start import described, warm_start
from tdlab.problems.live_environment import Sampled
from tdlab.support.archive import (
    Content,
    checked_array,
    expect,
    read_archive,
    reporting_damage,
    write_archive,
)
from tdlab.support.arrays import Floats, Ints
from tdlab.support.files import PathLike
from tdlab.support.label_json import pack_labels, unpack_labels
from tdlab.support.labels import Numbering, as_key

_EPISODE_FIELDS = "state", "action", "in_episode", "episodes", "cut_episodes", "episode_began"


class Update(NamedTuple):
    """Both are NaN while an n-step agent is still gathering rewards."""

    target: float
    """R + γ·B"""
    delta: float
    """The target minus the old estimate."""


class Learner:
    """One agent that learns in your loop, through the same compiled step as `train`.

    `observations` and `actions` are sizes or Gymnasium spaces. Given a `policy`, it follows that instead of
    exploring. It has no budget, so α and ε stay at 0.1 unless the agent sets them.
    """

    def __init__(
        self,
        agent: Agent,
        observations: Any,
        actions: Any,
        seed: int | None = None,
        policy: Any = None,
        *,
        compiled: bool = True,
    ) -> None:
        agent = as_agent(agent) if compiled is True else replace(as_agent(agent), compiled=compiled)
        self._set_up(agent, described(agent, labels_of(observations), action_labels(actions)), seed, policy)

    @classmethod
    def starting_from(
        cls, source: Any, agent: Agent | None = None, *, run: int | str = "best", seed: int | None = None
    ) -> Self:
        """Go on learning from a policy, one run of a result, or a file that either saved.

        It has the source's names, legal actions, memory and Q. From a result, `agent` is by default its own,
        and other tables, such as a critic, and the reward per step come along. Other state starts afresh.
        """
        start, learner = warm_start(source, agent, run), cls.__new__(cls)
        learner._set_up(start.agent, start.problem, seed, None)
        start.fill(learner._batch)
        return learner

    def _set_up(self, agent: Agent, problem: Sampled, seed: int | None, policy: Any) -> None:
        agent = with_matched_target(problem, agent)
        self.agent, self.seed = agent.with_defaults(TABLE_RATE, TABLE_RATE), seed_or_new(seed)
        layout = _without_illegal_pairs(layout_for(problem, self.agent), self.agent.initial_q)
        if agent.alpha is None:
            self.agent = replace(
                self.agent,
                alpha=scaled_rate(POLICY_ALPHA if agent.learns_policy else TABLE_RATE, layout.sensitivity),
            )
        followed = followed_policy(problem, layout, policy)
        self._batch = Batch(
            problem, [self.agent], layout, Budget(None, None, None), self.seed, range(1), followed
        )
        self._stepper = Stepper(self._batch, 0)
        self._actions = problem.actions
        self._number_of_action = Numbering("action", layout.rows.actions)
        self._action = ENDED
        self._playing: bool | None = False
        """Whether `start` or `step` gave an action whose result is to come; None if `update` cut in."""
        self._last_update_reached: Any = None

    def __repr__(self) -> str:
        return f"<Learner: {self.agent!r} after {self.steps:,} steps>"

    def start(self, observation: Any, legal: Any = None) -> Any:
        """Begin an episode, and return its first action. `legal` is a mask, or a set of actions."""
        action = self._send(BEGINS, observation, 0.0, legal, DRAW)
        self._playing = True
        return action

    def step(
        self,
        reward: float,
        observation: Any,
        terminated: bool = False,
        truncated: bool = False,
        legal: Any = None,
    ) -> Any:
        """Learn from what the last action brought. Returns the next action, or None at an episode's end."""
        if self._action == ENDED:
            raise InputError("no episode is under way; call start(observation) first.")
        if self._playing is None:
            raise InputError(
                f"update() came in the middle of an episode, which {self.agent.name} cannot pick up again; "
                "with traces, waiting steps or memory, make such updates between episodes."
            )
        action = self._send(transition_kind(terminated, truncated), observation, reward, legal, DRAW)
        self._playing = self._action != ENDED
        return action

    def update(
        self,
        state: Any,
        action: Any,
        reward: float,
        next_state: Any,
        next_action: Any = None,
        terminated: bool = False,
        truncated: bool = False,
        legal: Any = None,
    ) -> Update:
        """One update on (S, A, R, S′, A′), with `legal` the actions legal in S′.

        It carries on the episode if (S, A) is the last update's (S′, A′), and otherwise begins a new one.
        Between `start` and `step` it is an update aside, as in planning, and the episode goes on as it was.
        One-step Q-learning and Expected SARSA need no A′.
        With memory bits, each action is a pair (action, setting).
        """
        number = self._number_of_action(action)
        if next_action is None and not terminated and self._needs_next_action(truncated):
            raise InputError(f"{self.agent.name} needs to know A′; give next_action, or terminated=True.")
        forced_action = DRAW if next_action is None or terminated else self._number_of_action(next_action)
        if (
            legal is not None
            and forced_action != DRAW
            and not as_mask(legal, self._actions)[forced_action % len(self._actions)]
        ):
            raise InputError(f"next_action {next_action!r} is not among the legal ones; give one that is.")
        for observation, chosen in ((state, number), (next_state, forced_action)):
            if chosen != DRAW and not self._stepper.allows(observation, chosen):
                raise InputError(
                    f"{self.rows.actions[chosen]!r} is illegal in {observation!r}; give a legal action."
                )
        with self._episode_set_aside():
            if self._last_update_reached in ((as_key(state), number), (as_key(state), DRAW)):
                self._batch.records["action"] = number
            else:
                self._send(BEGINS, state, 0.0, None, number)
            self._send(transition_kind(terminated, truncated), next_state, reward, legal, forced_action)
            if self._action != ENDED:
                self._last_update_reached = as_key(next_state), forced_action
        return Update(*self._stepper.transition[["target", "delta"]].item())

    def replay(
        self,
        states: ArrayLike,
        actions: ArrayLike,
        rewards: ArrayLike,
        next_states: ArrayLike,
        next_actions: ArrayLike,
        terminated: ArrayLike,
        truncated: ArrayLike,
    ) -> Floats:
        """Many updates at compiled speed, from arrays of observation and action numbers. Returns each δ.

        An episode begins at the first entry and after each that is terminated or truncated; in between,
        each (S, A) must be the (S′, A′) before it. At a truncation, -1 lets the agent draw A′.
        """
        transitions, steps = transitions_from_columns(
            self.rows, states, actions, rewards, next_states, next_actions, terminated, truncated
        )
        if len(transitions):
            with self._episode_set_aside():
                self._accept(self._stepper.send_all(transitions))
        deltas: Floats = transitions["delta"][steps]
        return deltas

    @property
    def rows(self) -> Rows | Coder:
        return self._batch.layout.rows

    @property
    def q(self) -> Floats:
        """(rows, actions): a read-only copy of the table as it is now."""
        return values_named(self._batch, "q").squeeze(0)

    @property
    def weights(self) -> Floats:
        """(rows, actions): in place of `q` where observations are continuous."""
        return values_named(self._batch, "weights").squeeze(0)

    @property
    def visits(self) -> Ints:
        """(rows, actions): how often each pair has been learned from."""
        return self._batch.visits().squeeze(0)

    @property
    def steps(self) -> int:
        return int(self._batch.records["steps"][0])

    @property
    def episodes(self) -> int:
        return int(self._batch.records["episodes"][0])

    def policy(self, epsilon: float = 0.0, temperature: float | None = None) -> Policy | TilePolicy:
        """The policy that the table gives now: greedy, unless told to explore."""
        return policy_of(self._batch, 0, epsilon, temperature)

    @property
    def method_state(self) -> dict[str, Any]:
        """Each `Number`, `Array` and `Table` that the method declares."""
        return {name: state[0] for name, state in self._batch.method_state().items()}

    def save(self, path: PathLike, overwrite: bool = False) -> None:
        """Write one file from which `Learner.load` goes on bit for bit, even in the middle of an episode."""
        reached = self._last_update_reached
        content = {
            "problem": pack_problem(self._batch.problem),
            **pack_agent(self._batch.layout.to_save(self.agent)),
            "seed": self.seed,
            "followed": self._batch.followed,
            "state": state_arrays(self._batch),
            "masked": self._stepper.latest_masks != 0,
            "playing": self._playing,
            "reached": reached and [pack_labels(reached[:1]), reached[1]],
        }
        write_archive(path, "learner", content, overwrite)

    @classmethod
    def load(cls, path: PathLike, agent: Agent | type[Agent] | None = None) -> Self:
        """A file holds no code, so a method or a schedule of your own is given again as `agent`."""
        with read_archive(path, "learner") as content:
            problem, saved = unpack_problem(content["problem"]), unpack_agent(content)
            expect(type(problem) is Sampled, "it holds a whole problem")
            table = checked_array(content["state"]["table"], np.float64, 1, None, None, None)
            expect(saved.remembers or (problem.n_observations or 0) <= table.shape[1], "rows are missing")
        learner = cls.__new__(cls)
        coded = saved if agent is None else with_code(saved, agent)
        coded.require_code()
        with reporting_damage(path):
            assert isinstance(problem, Sampled)
            learner._set_up(coded, problem, check_seed(content["seed"]), None)
            learner._restore(content)
        return learner

    def _restore(self, content: Content) -> None:
        old = self._batch
        followed = checked_policy(content["followed"], old.layout.rows)
        batch = Batch(old.problem, old.agents, old.layout, old.budget, self.seed, range(1), followed)
        restore(batch, content["state"])
        self._batch, self._stepper = batch, Stepper(batch, 0)
        masks = self._stepper.latest_masks
        masked = checked_array(content["masked"], np.bool_, *masks.shape)
        expect(~masked.all(axis=-1), "a mask allows no action")
        masks[masked] = ILLEGAL
        self._action = int(batch.records["action"][0]) if batch.records["in_episode"][0] else ENDED
        self._playing = content["playing"] and self._action != ENDED
        if reached := content["reached"]:
            self._last_update_reached = unpack_labels(reached[0])[0], reached[1]

    @contextmanager
    def _episode_set_aside(self) -> Iterator[None]:
        """Let explicit updates leave the episode that `start` began where it is."""
        functions, batch = self.agent.source().functions, self._batch
        if not self._playing:
            yield
            return
        if batch.spec.trace or batch.spec.remembers or functions["end_episode"] != (Rule.end_episode,):
            self._playing = None
            yield
            return
        action, before = self._action, batch.records[0].copy()
        features = batch.features_of(before["state"])
        batch.records["in_episode"] = False
        try:
            yield
        finally:
            for name in _EPISODE_FIELDS:
                batch.records[name] = before[name]
            batch.bring_forward(features)
            self._action, self._last_update_reached = action, None

    def _needs_next_action(self, truncated: bool) -> bool:
        return not truncated and self.agent.source().outline.needs_next_action

    def _send(self, kind: int, observation: Any, reward: float, legal: Any, forced_action: int) -> Any:
        return self._accept(self._stepper.send(kind, observation, reward, legal, forced_action))

    def _accept(self, action: int) -> Any:
        self._action, self._last_update_reached = action, None
        if action == DIVERGED:
            raise InputError(divergence_message(self.agent))
        return None if action == ENDED else self._actions[action % len(self._actions)]


def _without_illegal_pairs(layout: Layout, initial_q: float | Floats) -> Layout:
    """NaN marks an illegal pair in a learned table, and so in one that a learner starts from."""
    rows = layout.rows
    if not isinstance(rows, Rows) or np.shape(initial_q) != rows.legal.shape or not np.isnan(initial_q).any():
        return layout
    legal = ~np.isnan(initial_q)
    return layout._replace(rows=replace(rows, legal=legal | ~legal.any(axis=1, keepdims=True)))
