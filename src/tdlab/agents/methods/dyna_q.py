"""Dyna-Q and Dyna-Q+ (Sutton and Barto, sections 8.2 and 8.3), with a model that counts every outcome."""

import math

from tdlab.agents.method_state import Array, Number
from tdlab.agents.methods.q_learning import QLearning
from tdlab.agents.methods.rule import Update, bounds_checked
from tdlab.errors import check_count, check_number
from tdlab.jit.faults import require
from tdlab.kernels.run_state import LOWEST_LEGAL
from tdlab.kernels.step import Step
from tdlab.kernels.values.table import Table


class DynaQ(QLearning):
    """Q-learning on each real step, and then on `planning` steps drawn from the model."""

    method, title, converges_to = "dyna-q", "Dyna-Q", "optimal"

    planning: int = 10
    bonus: float = 0.0
    """Dyna-Q+'s κ: planning adds κ·√τ to the reward of a pair that has gone untried for τ steps."""
    forgetting: float = 0.0
    """Each try of a pair takes this share off the weight of its past. With 1 the model is the book's."""

    # What planning draws from: the states met, and the actions listed for each.
    met = Array("states", dtype=int, below="states")
    n_met = Number(dtype=int)
    listed = Array("states", "actions", dtype=int, below="actions")
    n_listed = Array("states", dtype=int)
    # The outcomes of a pair are a chain from `newest` through `older`, which ends at 0.
    tries = Array("states", "actions")
    tried_at = Array("states", "actions")
    newest = Array("states", "actions", dtype=int, below="transitions")
    older = Array("transitions", dtype=int, below="transitions")
    leads_to = Array("transitions", dtype=int, below="states")
    ends = Array("transitions", dtype=int)
    weight = Array("transitions")
    mean_reward = Array("transitions")
    n_outcomes = Number(dtype=int, below="transitions")

    def update(self, q: Table, step: Step) -> Update:
        target = step.reward + step.gamma * self.next_value(q, step)
        delta = target - q[step.state, step.action]
        q.update(step.state, step.action, step.alpha, delta)
        self.list_pair(q, step.state, step.action)
        self.count_outcome(step)
        for _ in range(self.planning):
            self.plan(q, step)
        return target, delta

    @bounds_checked
    def plan(self, q: Table, step: Step) -> None:
        state = self.met[int(self.rng.random() * self.n_met)]
        action = self.listed[state, int(self.rng.random() * self.n_listed[state])]
        outcome = self.newest[state, action]
        if self.older[outcome]:
            drawn = self.rng.random() * self.tries[state, action]
            while drawn >= self.weight[outcome] and 0 < self.older[outcome] < outcome:
                drawn -= self.weight[outcome]
                outcome = self.older[outcome]
        target = self.mean_reward[outcome]
        if self.bonus:
            target += self.bonus * math.sqrt(step.time - self.tried_at[state, action])
        if not self.ends[outcome]:  # an untried pair is taken to stay where it is, for nothing
            target += step.gamma * q[self.leads_to[outcome] if outcome else state].max()
        q.update(state, action, step.alpha, target - q[state, action])

    @bounds_checked
    def list_pair(self, q: Table, state: int, action: int) -> None:
        """Dyna-Q lists a pair when it is first tried; Dyna-Q+ lists all of a state's at once."""
        is_new = not self.n_listed[state]
        if is_new:
            self.met[self.n_met] = state
            self.n_met += 1
        if is_new if self.bonus else not self.newest[state, action]:
            for other in range(len(q[state])):
                if other == action or (self.bonus and q[state][other] > LOWEST_LEGAL):
                    self.listed[state, self.n_listed[state]] = other
                    self.n_listed[state] += 1

    def count_outcome(self, step: Step) -> None:
        state, action, kept = step.state, step.action, 1 - self.forgetting
        next_state = 0 if step.terminated else step.next_state
        outcome, found = self.newest[state, action], 0
        while outcome:
            self.weight[outcome] *= kept
            if self.leads_to[outcome] == next_state and self.ends[outcome] == step.terminated:
                found = outcome
            outcome = min(self.older[outcome], outcome - 1)
        if not found:
            found = self.n_outcomes + 1
            require(found < len(self.older), "Dyna-Q's model is full of distinct outcomes; use QLearning.")
            self.older[found], self.newest[state, action] = self.newest[state, action], found
            self.leads_to[found], self.ends[found], self.n_outcomes = next_state, step.terminated, found
        self.weight[found] += 1
        self.mean_reward[found] += (step.reward - self.mean_reward[found]) / self.weight[found]
        self.tries[state, action] = kept * self.tries[state, action] + 1
        self.tried_at[state, action] = step.time

    @property
    def updates_per_step(self) -> int:
        return 1 + self.planning

    def check_settings(self) -> None:
        check_count("planning", self.planning, 0, 10_000)
        check_number("bonus", self.bonus, 0)
        check_number("forgetting", self.forgetting, 0, 1)
        if self.bonus:  # its values hold the bonus
            vars(self).update(title="Dyna-Q+", converges_to=None)
