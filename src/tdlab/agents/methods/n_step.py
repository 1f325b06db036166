"""n-step returns (Sutton and Barto, section 7.2): a step waits for n rewards before it is updated."""

import math

from tdlab.agents.method_state import Array, Number
from tdlab.agents.methods.rule import Rule, Update
from tdlab.kernels.step import Step
from tdlab.kernels.values.table import Table


class NStep(Rule):
    # The steps that wait lie in a ring.
    waiting_states = Array("n_step", dtype=int, below="states")
    waiting_actions = Array("n_step", dtype=int, below="actions")
    waiting_rewards = Array("n_step")
    waiting_alphas = Array("n_step")
    oldest_waiting = Number(dtype=int, below="n_step")
    n_waiting = Number(dtype=int, below="n_step")
    last_bootstrap = Number()

    def update(self, q: Table, step: Step) -> Update:
        newest = self.place_in_ring(self.n_waiting)
        self.waiting_states[newest], self.waiting_actions[newest] = step.state, step.action
        self.waiting_rewards[newest], self.waiting_alphas[newest] = step.reward, step.alpha
        self.n_waiting += 1
        self.last_bootstrap = self.next_value(q, step)
        return self.update_oldest(q) if self.n_waiting == self.n_step else (math.nan, math.nan)

    def end_episode(self, q: Table) -> None:
        while self.n_waiting:
            self.update_oldest(q)

    def update_oldest(self, q: Table) -> Update:
        """G = R₁ + γ·R₂ + ... + γᵏ⁻¹·Rₖ + γᵏ·B over the k waiting steps."""
        target = self.last_bootstrap
        for age in range(self.n_waiting - 1, -1, -1):
            target = self.waiting_rewards[self.place_in_ring(age)] + self.gamma * target
        oldest, table = self.place_in_ring(0), self.table_to_update(q)
        state, action = self.waiting_states[oldest], self.waiting_actions[oldest]
        delta = target - table[state, action]
        table.update(state, action, self.waiting_alphas[oldest], delta)
        self.oldest_waiting = self.place_in_ring(1)
        self.n_waiting -= 1
        return target, delta

    def place_in_ring(self, age: int) -> int:
        place: int = self.oldest_waiting + age
        return place if place < self.n_step else place - self.n_step
