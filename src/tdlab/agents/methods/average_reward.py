"""Differential learning, for problems that never end (Sutton and Barto, section 10.3).

δ ← R − R̄ + B − Q(S, A)
R̄ ← R̄ + η·α·δ

R̄ tends to the reward per step, and Q to the differential values plus a constant.
"""

from tdlab.agents.method_state import Number
from tdlab.agents.methods.rule import Rule, Update
from tdlab.jit.faults import require
from tdlab.kernels.step import Step
from tdlab.kernels.values.table import Table


class AverageReward(Rule):
    gain_rate: float
    gain = Number()

    def update(self, q: Table, step: Step) -> Update:
        require(not step.terminated, "an episode ended; leave out average_reward, which is for endless play.")
        target, delta = self.plain_update(q, step.with_reward(step.reward - self.gain))
        self.gain += self.gain_rate * step.alpha * delta
        return target, delta
