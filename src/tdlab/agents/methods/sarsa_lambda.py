"""SARSA(λ) (Sutton and Barto, section 12.7), and with other targets Expected SARSA(λ) and Q(λ).

δ ← R + γ·B − Q(S, A)
mark e(S, A)
Q ← Q + α·δ·e
e ← γλ·e
"""

from tdlab.agents.methods.rule import Rule, Update
from tdlab.kernels.step import Step
from tdlab.kernels.values.table import Table


class SarsaLambda(Rule):
    def update(self, q: Table, step: Step) -> Update:
        target = step.reward + step.gamma * self.next_value(q, step)
        delta = target - q[step.state, step.action]
        q.traces.mark(step.state, step.action)
        q.traces.update(step.alpha, delta)
        if not step.terminated:
            kept = self.trace_coefficient(step.next_values, step.next_probabilities, step.next_action)
            q.traces.decay(step.gamma * self.lam * kept)
        return target, delta
