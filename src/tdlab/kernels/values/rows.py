"""A value for each action, such as Q(S′, ·). To a method it is an array; the kernels read it four at a time.

An illegal action has the value ILLEGAL, and takes no part in `max`, `min`, `sum` and `mean`.
"""

import math
from typing import TYPE_CHECKING, Any

from tdlab.jit import simd
from tdlab.jit.array_like import ArrayLike
from tdlab.jit.compiler import inline
from tdlab.jit.faults import fault, require
from tdlab.jit.pointers import Pointer
from tdlab.jit.primitives import count_bits, either, lowest_bit, opaque
from tdlab.jit.simd import WIDTH, Vec4
from tdlab.jit.structs import struct
from tdlab.kernels.run_state import LOWEST_LEGAL, KernelSpec

_WORD = 64
"""So many actions have a bit each in one number."""

_FEW = 8
"""More actions than this are summed four at a time, as each addition waits for the one before."""

_NO_SUCH_ACTION = fault("there is no such action")


@inline
def padded(actions: int) -> int:
    return (actions + WIDTH - 1) // WIDTH * WIDTH


@inline
def check_action(spec: KernelSpec, action: int) -> None:
    if spec.checked:
        require(0 <= action < spec.actions, _NO_SUCH_ACTION)


class ActionRow(ArrayLike):
    """A subclass gives `spec`, and `at` for one action."""

    spec: KernelSpec

    if TYPE_CHECKING:

        def at(self, action: int) -> float: ...

    @property
    def size(self) -> int:
        return self.spec.actions

    @property
    def shape(self) -> tuple[int]:
        return (self.spec.actions,)

    def item(self, action: int) -> float:
        check_action(self.spec, action)
        return self.at(action)


class Values(ActionRow):
    """A subclass also gives `four`: the values from an action on, and ILLEGAL past the last."""

    if TYPE_CHECKING:

        def four(self, action: int) -> Vec4: ...

    @property
    def loaded(self) -> bool:
        return False

    def max(self) -> float:
        return simd.first(self.best())

    def min(self) -> float:
        least = math.inf
        for action in range(self.spec.actions):
            if self.at(action) >= LOWEST_LEGAL:
                least = min(least, self.at(action))
        return least

    def sum(self) -> float:
        if self.spec.actions > _FEW:
            return self.sum_where(self, simd.repeated(LOWEST_LEGAL))
        total = -0.0  # the compiler may drop an addition of −0, but not of 0
        for action in range(self.spec.actions):
            value = self.at(action)
            total += either(not self.spec.masked or value >= LOWEST_LEGAL, value, 0.0)
        return total

    def mean(self) -> float:
        if self.spec.masked:
            return self.mean_where(self, simd.repeated(LOWEST_LEGAL))
        return self.sum() * (1 / self.spec.actions)

    def best(self) -> Vec4:
        """The largest value, in all four places."""
        best = self.four(0)
        for block in range(1, padded(self.spec.actions) // WIDTH):
            best = simd.larger(best, self.four(block * WIDTH))
        return simd.largest(best)

    def reaching(self, first: int, bar: Vec4) -> int:
        """A bit for each of up to 64 actions from `first` on, which says whether its value reaches `bar`."""
        subset = 0
        for block in range(padded(min(self.spec.actions - first, _WORD)) // WIDTH):
            bits = simd.at_least(self.four(first + block * WIDTH), bar)
            # The compiler would pack many comparisons into one vector, which takes longer than shifting.
            subset |= (opaque(bits) if self.spec.actions > _FEW else bits) << block * WIDTH
        return subset

    def count_reaching(self, bar: Vec4) -> tuple[int, int]:
        """How many actions have a value that reaches `bar`, and one of them."""
        count = 0
        chosen = 0
        for first in range(0, self.spec.actions, _WORD):
            subset = self.reaching(first, bar)
            count += count_bits(subset)
            lowest = first + lowest_bit(subset)
            chosen = either(subset != 0, lowest, chosen) if first else lowest
        return count, chosen

    def nth_reaching(self, bar: Vec4, skip: int) -> int:
        """The action whose value reaches `bar` after `skip` others that do."""
        first, subset = 0, self.reaching(0, bar)
        while skip >= count_bits(subset) and first + _WORD < self.spec.actions:
            skip -= count_bits(subset)
            first += _WORD
            subset = self.reaching(first, bar)
        for _ in range(skip):
            subset &= subset - 1
        return min(first + lowest_bit(subset), self.spec.actions - 1)

    def mean_where(self, other: Any, bar: Vec4) -> float:
        """The mean over the actions whose value in `other` reaches `bar`."""
        if self.spec.actions > _FEW:  # adding ones is quicker than counting bits
            counts = simd.repeated(0.0)
            for action in range(0, self.spec.actions, WIDTH):
                counts = counts + simd.zero_below(simd.repeated(1.0), other.four(action), bar)
            return self.sum_where(other, bar) / simd.total(counts)
        count, only = other.count_reaching(bar)
        return self.at(only) if count == 1 else float(self.sum_where(other, bar) / count)

    def sum_where(self, other: Any, bar: Vec4) -> float:
        if self.spec.actions > _FEW:
            totals = simd.repeated(0.0)
            for action in range(0, self.spec.actions, WIDTH):
                totals = totals + simd.zero_below(self.four(action), other.four(action), bar)
            return simd.total(totals)
        total = 0.0
        for action in range(self.spec.actions):
            total += either(other.at(action) >= simd.first(bar), self.at(action), 0.0)
        return total


@struct
class LoadedValues(Values):
    """As they were when the next action was chosen. Choosing it gave its value, which saves reading that."""

    spec: KernelSpec
    pointer: Pointer
    chosen: int
    chosen_value: float

    @property
    def loaded(self) -> bool:
        return True

    def at(self, action: int) -> float:
        return float(self.pointer[action])

    def item(self, action: int) -> float:
        if action == self.chosen and not self.spec.chooses_after_update:
            return self.chosen_value
        check_action(self.spec, action)
        return self.at(action)

    def four(self, action: int) -> Vec4:
        return simd.load(self.pointer + action, WIDTH, 0.0)
