"""REINFORCE, with a baseline (Williams, 1992; Sutton and Barto, sections 13.3 and 13.4)."""

from tdlab.agents import method_state
from tdlab.agents.agent import Rate
from tdlab.agents.methods.monte_carlo import MonteCarlo
from tdlab.errors import check_number
from tdlab.kernels.step import Step
from tdlab.kernels.values.table import Table


class Reinforce(MonteCarlo):
    """θ ← θ + α·[G − V(S)]·∇ ln π(A|S) for each step. π is the softmax of θ, which `q` holds."""

    method, title, converges_to = "reinforce", "REINFORCE", "policy"

    temperature: Rate = 1.0
    critic_alpha: float = 0.1
    """The step size of V. With 0 there is no baseline."""

    critic = method_state.Table()
    """V is its first column."""

    def next_value(self, q: Table, step: Step) -> float:
        return 0.0 if step.terminated else self.critic[step.next_state, 0]

    def learn_from(self, q: Table, state: int, action: int, alpha: float, target: float) -> None:
        delta = target - self.critic[state, 0]
        self.critic.update(state, 0, self.critic_alpha, delta)
        policy = self.behaviour.on(q[state])
        for other in range(len(policy)):
            q.update(state, other, alpha, delta * ((other == action) - policy[other]))

    def check_settings(self) -> None:
        check_number("critic_alpha", self.critic_alpha, 0, 1)
