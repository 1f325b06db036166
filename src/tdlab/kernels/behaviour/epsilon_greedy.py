"""With probability ε any legal action, the greedy ones included; otherwise any of the best."""

from tdlab.jit import simd
from tdlab.jit.bitsets import one_of_eight, one_of_four
from tdlab.jit.compiler import inline
from tdlab.jit.primitives import either, rarely
from tdlab.jit.rng import Bits, below, fraction
from tdlab.jit.simd import Vec4
from tdlab.kernels.run_state import LOWEST_LEGAL
from tdlab.kernels.values.rows import Values


@inline
def draw_action(preferences: Values, epsilon: float, bits: Bits) -> tuple[int, float]:
    """An action, and its entry in `preferences`."""
    best = preferences.best()
    if preferences.spec.masked:
        bar = simd.repeated(LOWEST_LEGAL) if fraction(bits) < epsilon else best
        action = any_reaching(preferences, bar, bits)
        return action, preferences.at(action)
    random, greedy = below(bits, preferences.spec.actions), any_reaching(preferences, best, bits)
    # One test spelled in two ways, since the compiler turns a shared one into a branch.
    action = either(fraction(bits) < epsilon, random, greedy)
    return action, either(fraction(bits) >= epsilon, simd.first(best), preferences.at(random))


@inline
def probability(preferences: Values, epsilon: float, action: int) -> float:
    spec, best, preference = preferences.spec, preferences.best(), preferences.at(action)
    legal = preferences.count_reaching(simd.repeated(LOWEST_LEGAL))[0] if spec.masked else spec.actions
    greedy = (1 - epsilon) / preferences.count_reaching(best)[0]
    exploring = either(preference >= LOWEST_LEGAL, epsilon / legal, 0.0)
    return exploring + either(preference >= simd.first(best), greedy, 0.0)


@inline
def expectation(preferences: Values, epsilon: float, values: Values) -> float:
    """Σₐ π(a)·values(a)"""
    if values.loaded and preferences.loaded and not values.spec.prefers:  # they are one row
        greedy = values.max()
    else:
        greedy = values.mean_where(preferences, preferences.best())
    return (1 - epsilon) * greedy + epsilon * values.mean()


@inline
def any_reaching(preferences: Values, bar: Vec4, bits: Bits) -> int:
    """One of the actions whose preference reaches `bar`, each as likely as the others."""
    spec = preferences.spec
    # A look-up has no branch, so frequent ties cost nothing. The second one would slow a mean of tables.
    if spec.actions <= 4:
        return one_of_four(preferences.reaching(0, bar), bits)
    if spec.actions <= 8 and not spec.averaged:
        return one_of_eight(preferences.reaching(0, bar), bits)
    count, chosen = preferences.count_reaching(bar)
    if rarely(count != 1):
        chosen = preferences.nth_reaching(bar, below(bits, count))
    return chosen
