"""n-step returns (Sutton and Barto, section 7.2): a step waits for n rewards before it is updated."""

import math

from tdlab.agents.method_state import Array, Number
from tdlab.agents.methods.rule import Rule, Update
from tdlab.kernels.step import Step
from tdlab.kernels.values.table import Table


class NStep(Rule):
    # The steps that wait lie in a ring, just before `next_place`. A negative index goes round it.
    waiting_states = Array("n_step", dtype=int, below="states")
    waiting_actions = Array("n_step", dtype=int, below="actions")
    waiting_rewards = Array("n_step")
    waiting_alphas = Array("n_step")
    next_place = Number(dtype=int, below="n_step")
    n_waiting = Number(dtype=int, below="n_step")
    last_bootstrap = Number()

    def update(self, q: Table, step: Step) -> Update:
        place = self.next_place
        self.waiting_states[place], self.waiting_actions[place] = step.state, step.action
        self.waiting_rewards[place], self.waiting_alphas[place] = step.reward, step.alpha
        self.next_place = place + 1 if place + 1 < self.n_step else 0
        self.n_waiting += 1
        self.last_bootstrap = self.next_value(q, step)
        return self.update_oldest(q) if self.n_waiting == self.n_step else (math.nan, math.nan)

    def end_episode(self, q: Table) -> None:
        while self.n_waiting:
            self.update_oldest(q)

    def update_oldest(self, q: Table) -> Update:
        """G = R₁ + γ·R₂ + ... + γᵏ⁻¹·Rₖ + γᵏ·B over the k waiting steps."""
        target, oldest = self.last_bootstrap, self.next_place - self.n_waiting
        for place in range(self.next_place - 1, oldest - 1, -1):
            target = self.waiting_rewards[place] + self.gamma * target
        table, state, action = (
            self.table_to_update(q),
            self.waiting_states[oldest],
            self.waiting_actions[oldest],
        )
        delta = target - table[state, action]
        table.update(state, action, self.waiting_alphas[oldest], delta)
        self.n_waiting -= 1
        return target, delta
