"""Actor-critic (Sutton and Barto, section 13.5), with traces for the actor and a one-step critic.

δ ← R + γ·V(S′) − V(S)
V(S) ← V(S) + αᵥ·δ
e ← γλ·e + ∇ ln π(A|S)
θ ← θ + α·δ·e
"""

from tdlab.agents import method_state
from tdlab.agents.agent import Agent, Rate
from tdlab.agents.methods.rule import Update
from tdlab.agents.schedules import counts_visits
from tdlab.errors import InputError, check_number
from tdlab.kernels.step import Step
from tdlab.kernels.values.table import Table


class ActorCritic(Agent):
    """π is the softmax of θ, which `q` holds. With λ = 1 a wrong critic adds no bias."""

    method, title, converges_to = "actor-critic", "actor-critic", "policy"

    temperature: Rate = 1.0
    lam: float = 0.9
    trace: str = "accumulating"
    critic_alpha: float = 0.1

    critic = method_state.Table()
    """V is its first column."""

    def update(self, q: Table, step: Step) -> Update:
        target = step.reward + (0.0 if step.terminated else step.gamma * self.critic[step.next_state, 0])
        delta = target - self.critic[step.state, 0]
        self.critic.update(step.state, 0, self.critic_alpha, delta)
        policy = self.behaviour.on(q[step.state])
        for action in range(len(policy)):
            slope = (action == step.action) - policy[action]
            if self.lam:
                q.traces.add(step.state, action, slope)
            else:
                q.update(step.state, action, step.alpha, delta * slope)
        if self.lam:
            q.traces.update(step.alpha, delta)
            q.traces.decay(step.gamma * self.lam)
        return target, delta

    def check_settings(self) -> None:
        check_number("critic_alpha", self.critic_alpha, 0, 1)
        if self.trace != "accumulating":
            raise InputError("actor-critic's traces add up gradients; leave out trace.")
        if counts_visits(self.alpha):
            raise InputError("a visit-count alpha does not combine with actor-critic; schedule it by time.")
