"""The one-step update (Sutton and Barto, chapter 6): Q(S, A) ← Q(S, A) + α·[R + γ·B − Q(S, A)]"""

from tdlab.agents.methods.rule import Rule, Update
from tdlab.kernels.step import Step
from tdlab.kernels.values.table import Table


class OneStep(Rule):
    def update(self, q: Table, step: Step) -> Update:
        target = step.reward + step.gamma * self.next_value(q, step)
        table = self.table_to_update(q)
        delta = target - table[step.state, step.action]
        table.update(step.state, step.action, step.alpha, delta)
        return target, delta
