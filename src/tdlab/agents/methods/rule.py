"""The functions that a method may define, and what each does where it defines none.

They are plain Python, and are compiled into the learning loop. In them, `self` has the method's settings and
state, the present `alpha`, `epsilon` and `gamma`, the run's generator `rng`, and `behaviour`, which is
b(· | S′). That is also π, unless the agent has a `target_policy`.
"""

from typing import TYPE_CHECKING, Any

from tdlab.jit.compiler import INLINE
from tdlab.jit.primitives import rarely
from tdlab.jit.structs import compiled_with
from tdlab.kernels.behaviour.probabilities import Probabilities
from tdlab.kernels.step import Step
from tdlab.kernels.values.rows import Values
from tdlab.kernels.values.table import Table

Update = tuple[float, float]
"""The target and δ, which `Learner.update` reports."""

bounds_checked = compiled_with(INLINE | {"boundscheck": True})
"""For a built-in method that indexes by counts, which a damaged file could put out of range."""


class Rule:
    if TYPE_CHECKING:
        gamma: Any
        lam: float
        n_step: int
        rng: Any
        behaviour: Probabilities

        def flip_coin(self) -> int: ...

        def td_update(self, q: Table, step: Step) -> Update:
            """The built-in update that `lam`, `trace`, `n_step` and `double` choose."""

        def plain_update(self, q: Table, step: Step) -> Update:
            """The same without `average_reward`."""

        def bootstrap(self, values: Values, probabilities: Probabilities, action: int) -> float:
            """B in the target R + γ·B, from Q(S′, ·), π(· | S′) and A′."""

    def trace_coefficient(self, values: Values, probabilities: Probabilities, action: int) -> float:
        """c in e ← γλc·e, from the same."""
        return 1.0

    def preference(self, value: float, visits: float, state_visits: float) -> float:
        """What the agent explores on, for one action."""
        return value

    def begin_step(self) -> None:
        """Called when R and S′ are known, before A′ is chosen."""

    def update(self, q: Table, step: Step) -> Update:
        """The whole update."""
        return self.td_update(q, step)

    def end_episode(self, q: Table) -> None:
        """Called after an episode's last update, whether it terminated or was cut."""

    # What the built-in updates share.

    def next_value(self, q: Table, step: Step) -> float:
        """B, which is 0 after a termination."""
        if rarely(step.terminated):
            return 0.0
        return self.bootstrap(step.next_values, step.next_probabilities, step.next_action)

    def importance_ratio(self, probabilities: Probabilities, action: int) -> float:
        """ρ = π(A′|S′) / b(A′|S′). It is 0 for an action that was forced on the agent against b."""
        taken = self.behaviour[action]
        return float(probabilities[action] / taken) if taken > 0 else 0.0

    def table_to_update(self, q: Table) -> Table:
        return q
