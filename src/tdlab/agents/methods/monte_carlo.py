"""Every-visit Monte Carlo control (Sutton and Barto, sections 5.4 and 6.1)."""

import math

from tdlab.agents.method_state import Array, Number
from tdlab.agents.methods.rule import Update
from tdlab.agents.methods.sarsa import Sarsa
from tdlab.kernels.step import Step
from tdlab.kernels.values.table import Table


class MonteCarlo(Sarsa):
    """Q(S, A) ← Q(S, A) + α·[G − Q(S, A)] for each step, once the episode has ended. α = 1/n averages.

    Where a time limit cuts the episode, Q(S′, A′) stands for the rest of G.
    """

    method, title, converges_to = "monte-carlo", "Monte Carlo", "on-policy"

    n_step: int = 10_000
    """A longer episode is learned from in pieces of this length."""

    episode_states = Array("n_step", dtype=int, below="states")
    episode_actions = Array("n_step", dtype=int, below="actions")
    episode_returns = Array("n_step")
    episode_alphas = Array("n_step")
    length = Number(dtype=int, below="n_step")
    rest = Number()

    def update(self, q: Table, step: Step) -> Update:
        time = self.length
        self.episode_states[time], self.episode_actions[time] = step.state, step.action
        self.episode_returns[time], self.episode_alphas[time] = step.reward, step.alpha
        self.length += 1
        self.rest = self.next_value(q, step)
        if self.length == self.n_step:
            self.end_episode(q)
        return math.nan, math.nan

    def end_episode(self, q: Table) -> None:
        later = self.rest
        for time in range(self.length - 1, -1, -1):
            later = self.episode_returns[time] + self.gamma * later
            self.episode_returns[time] = later
        for time in range(self.length):
            state, action = self.episode_states[time], self.episode_actions[time]
            self.learn_from(q, state, action, self.episode_alphas[time], self.episode_returns[time])
        self.length = 0

    def learn_from(self, q: Table, state: int, action: int, alpha: float, target: float) -> None:
        q.update(state, action, alpha, target - q[state, action])
