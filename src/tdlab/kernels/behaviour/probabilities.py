"""π(· | s). This is the one place that knows which kinds of behaviour there are."""

from typing import Any

from tdlab.jit.pointers import Pointer
from tdlab.jit.rng import Bits
from tdlab.jit.structs import struct
from tdlab.kernels.behaviour import epsilon_greedy, softmax, weighted
from tdlab.kernels.run_state import EPSILON_GREEDY, FIXED_POLICY, SOFTMAX, KernelSpec
from tdlab.kernels.values.rows import ActionRow, Values


@struct
class Probabilities(ActionRow):
    """To a method it is an array. `prepare` and then `weigh` must be called before it is read."""

    spec: KernelSpec
    kind: int
    level: float
    """ε or the temperature."""
    preferences: Values
    exponents: Pointer
    weights: Pointer

    def prepare(self, fixed_policy: Pointer) -> None:
        if self.kind == SOFTMAX:
            softmax.find_exponents(self.preferences, self.level, self.exponents)
        elif self.kind == FIXED_POLICY:
            weighted.follow_policy(self.preferences, fixed_policy, self.weights)

    def weigh(self) -> None:
        """The slow half, which the many-run loop does for all its lanes together."""
        if self.kind == SOFTMAX:
            softmax.find_weights(self.spec.actions, self.exponents, self.weights)

    def draw(self, bits: Bits) -> tuple[int, float]:
        """An action, and the preference for it."""
        if self.kind == EPSILON_GREEDY:
            return epsilon_greedy.draw_action(self.preferences, self.level, bits)
        action = weighted.draw_action(self.spec.actions, self.weights, bits)
        return action, self.preferences.at(action)

    def at(self, action: int) -> float:
        if self.kind == EPSILON_GREEDY:
            return epsilon_greedy.probability(self.preferences, self.level, action)
        return float(self.weights[action] / weighted.total_weight(self.spec.actions, self.weights))

    def expectation(self, values: Values) -> float:
        """Σₐ π(a)·values(a), which `@` calls."""
        if self.kind == EPSILON_GREEDY:
            return epsilon_greedy.expectation(self.preferences, self.level, values)
        return weighted.expectation(self.weights, values)

    def on(self, preferences: Any) -> "Probabilities":
        """The same way of exploring on other preferences. These probabilities are spent by it."""
        other = Probabilities(self.spec, self.kind, self.level, preferences, self.exponents, self.weights)
        if self.kind == SOFTMAX:
            other.prepare(self.weights)
            other.weigh()
        return other
