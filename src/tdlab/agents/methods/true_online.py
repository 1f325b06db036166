"""True online SARSA(λ) (van Seijen and others, 2016; Sutton and Barto, section 12.7). x is the features.

e ← e + α·(1 − eᵀx)·x
w ← w + (δ + Q − Q_old)·e − α·(Q − Q_old)·x
e ← γλ·e
"""

from tdlab.agents.method_state import Number
from tdlab.agents.methods.rule import Rule, Update
from tdlab.kernels.step import Step
from tdlab.kernels.values.table import Table


class TrueOnline(Rule):
    old_value = Number()

    def update(self, q: Table, step: Step) -> Update:
        value, next_value = q[step.state, step.action], self.next_value(q, step)
        target = step.reward + step.gamma * next_value
        delta, drift = target - value, value - self.old_value
        q.traces.mark(step.state, step.action)
        q.traces.update(step.alpha, delta + drift)
        q.update(step.state, step.action, step.alpha, -drift)
        q.traces.decay(step.gamma * self.lam)
        self.old_value = next_value
        return target, delta

    def end_episode(self, q: Table) -> None:
        self.old_value = 0.0
