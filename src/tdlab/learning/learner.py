"""The learning step for users' own loops."""

from typing import Any, NamedTuple

from numpy.typing import ArrayLike

from tdlab.agents.action_masks import as_mask
from tdlab.agents.agent import Agent
from tdlab.agents.features.tabular import Rows
from tdlab.agents.features.tile_coder import TileCoder
from tdlab.agents.methods.registry import as_agent
from tdlab.agents.policies.linear_policy import TilePolicy
from tdlab.agents.policies.tabular_policy import Policy
from tdlab.errors import InputError
from tdlab.formats.gym.spaces import action_labels, labels_of
from tdlab.kernels.online_loop import DIVERGED, ENDED
from tdlab.kernels.run_state import BEGINS, DRAW
from tdlab.learning.budget import TABLE_RATE, Budget
from tdlab.learning.engine.batch import Batch, seed_or_new
from tdlab.learning.engine.choose_features import followed_policy, layout_for
from tdlab.learning.engine.stepper import Stepper, transition_kind
from tdlab.learning.engine.transitions import transitions_from_columns
from tdlab.learning.learned_policies import divergence_message, policy_of, values_named
from tdlab.problems.live_environment import Sampled
from tdlab.support.arrays import Floats, Ints
from tdlab.support.labels import Numbering, as_key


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
        self, agent: Agent, observations: Any, actions: Any, seed: int | None = None, policy: Any = None
    ) -> None:
        self.agent = as_agent(agent).with_defaults(TABLE_RATE, TABLE_RATE)
        if self.agent.own_gamma is None:
            raise InputError(
                "a Learner has no problem to take γ from; give the agent one, as in Sarsa(gamma=0.99)."
            )
        self.seed = seed_or_new(seed)
        problem = Sampled(
            name="the environment",
            gamma=self.agent.own_gamma,
            observations=labels_of(observations),
            actions=action_labels(actions),
        )
        layout = layout_for(problem, self.agent)
        followed = followed_policy(problem, layout, policy)
        self._batch = Batch(
            problem, [self.agent], layout, Budget(None, None, None), self.seed, range(1), followed
        )
        self._stepper = Stepper(self._batch, 0)
        self._actions = problem.actions
        self._number_of_action = Numbering("action", layout.rows.actions)
        self._action = ENDED
        self._last_update_reached: Any = None

    def __repr__(self) -> str:
        return f"<Learner: {self.agent!r} after {self.steps:,} steps>"

    def start(self, observation: Any, legal: Any = None) -> Any:
        """Begin an episode, and return its first action. `legal` is a mask, or a set of actions."""
        return self._send(BEGINS, observation, 0.0, legal, DRAW)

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
        return self._send(transition_kind(terminated, truncated), observation, reward, legal, DRAW)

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
            self._accept(self._stepper.send_all(transitions))
        deltas: Floats = transitions["delta"][steps]
        return deltas

    @property
    def rows(self) -> Rows | TileCoder:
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

    def _needs_next_action(self, truncated: bool) -> bool:
        return not truncated and self.agent.source().outline.needs_next_action

    def _send(self, kind: int, observation: Any, reward: float, legal: Any, forced_action: int) -> Any:
        return self._accept(self._stepper.send(kind, observation, reward, legal, forced_action))

    def _accept(self, action: int) -> Any:
        self._action, self._last_update_reached = action, None
        if action == DIVERGED:
            raise InputError(divergence_message(self.agent))
        return None if action == ENDED else self._actions[action % len(self._actions)]
