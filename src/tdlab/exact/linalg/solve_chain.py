"""The linear system x = b + γPx of a discounted or ending chain, solved by whichever method suits its shape.

Iteration is quick where the chain mixes quickly, which is where elimination fills in. Elimination is quick
on corridors and grids, where iteration crawls. Each gets a budget, and the first to succeed is kept.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import reduce
from operator import matmul
from typing import Any

import numpy as np
from scipy.sparse import eye_array
from scipy.sparse.csgraph import breadth_first_order
from scipy.sparse.linalg import LinearOperator, bicgstab, gcrotmk, splu

from tdlab.errors import InputError
from tdlab.exact.linalg.csr import Matrix, depth, times
from tdlab.exact.linalg.gth_factors import Factors, banded_order, dissected_order, factorise, is_narrow
from tdlab.exact.linalg.rounding import ROUNDING, largest
from tdlab.support.arrays import Floats, Ints
from tdlab.support.caching import lazy

PRECISION = 1e-12
"""Iteration aims at this error, relative to the largest value."""
WORST_PRECISION = 1e-7
"""Where rounding would hold iteration above this, elimination is preferred."""
STEPS_PER_ROUND = 40
FEW_NODES = 200
"""So few nodes are eliminated quickly in any order."""
SUPERLU_STEPS = 500, 1e7
"""The values of 1 / (1 − γ) at which iteration crawls on a grid, and subtraction leaves enough digits."""


@dataclass(frozen=True, eq=False)
class Transitions:
    """P, as a product of sparse matrices, and the probability of ending from each node."""

    stages: tuple[Matrix, ...]
    ends: Floats
    order: Ints | None = None
    """An order in which elimination is known to be quick."""
    entry_error: float = 0.0
    """The relative error that the entries already have."""

    @lazy
    def matrix(self) -> Matrix:
        return reduce(matmul, self.stages)

    @lazy
    def n_entries(self) -> int:
        return sum(stage.nnz for stage in self.stages)

    @lazy
    def rounding(self) -> float:
        """The relative error of one step."""
        return self.entry_error + ROUNDING * (
            2 + sum(int(np.diff(stage.indptr).max()) for stage in self.stages)
        )

    def expect(self, x: Floats) -> Floats:
        """Px"""
        for stage in reversed(self.stages):
            x = times(stage, x)
        return x

    def push(self, x: Floats) -> Floats:
        """Pᵀx"""
        for stage in self.stages:
            x = times(stage, x, transposed=True)
        return x

    def quick_factors(self, gamma: float) -> Factors | None:
        """The factors of I − γP, if they cost no more than some dozens of steps."""
        n = len(self.ends)
        if self.order is None and n > FEW_NODES:
            return self.factors(gamma, self.banded_order, 20 * self.n_entries + FEW_NODES**3 / 3)
        return self.factors(gamma, np.arange(n) if self.order is None else self.order)

    def factors(
        self, gamma: float, order: Ints, budget: float = math.inf, fill: bool = True
    ) -> Factors | None:
        matrix = self.matrix if gamma == 1 else gamma * self.matrix
        return factorise(matrix, 1 - gamma + gamma * self.ends, order, budget, fill)

    @lazy
    def banded_order(self) -> Ints:
        return banded_order(self.matrix)


@dataclass(frozen=True)
class _Iteration:
    """A Krylov method. It gives up when a round of steps fails to shrink the residual enough."""

    preconditioner: Factors | None = None
    shrink: float = 0.03
    last_resort: bool = False


class _SuperLU:
    """Several times quicker than `Factors` on a large grid, but it subtracts."""

    def __init__(self, matrix: Matrix, gamma: float) -> None:
        # The rows of I − γP are diagonally dominant, so no pivoting is needed.
        system = (eye_array(matrix.shape[0], format="csr") - gamma * matrix).T
        options = {"SymmetricMode": True}
        self._lu: Any = splu(
            system, "MMD_AT_PLUS_A", diag_pivot_thresh=0, relax=2, panel_size=4, options=options
        )

    def solve(self, b: Floats, transposed: bool = False) -> Floats:
        return np.asarray(self._lu.solve(b, "N" if transposed else "T"))


class System:
    """x = b + γPx. At γ = 1, every node must be able to end."""

    def __init__(self, transitions: Transitions, gamma: float) -> None:
        self._transitions = transitions
        self._gamma = gamma
        self._untried = _methods(transitions, gamma)
        self._method = next(self._untried)
        least_exit = 1 - gamma + gamma * float(transitions.ends.min())
        self._steps = 1 / least_exit if least_exit >= 1e-4 or not transitions.ends.any() else math.inf
        """A bound on the expected discounted steps from any node, by which a residual is magnified."""

    def solve(self, b: Floats, guess: Floats | None = None, transposed: bool = False) -> Floats:
        if not b.any():
            return np.zeros_like(b)
        while isinstance(method := self._method, _Iteration):
            x = self._iterate_to_precision(method, b, guess, transposed)
            if x is not None:
                return x
            if (following := next(self._untried, None)) is None:
                raise InputError(
                    f"gamma is {self._gamma:.15g}, at which this chain of {len(b):,} states is too tangled "
                    "to eliminate and too slow to converge; give a smaller gamma or a horizon."
                )
            self._method = following
        return method.solve(b, transposed)

    def errors(self, b: Floats, x: Floats, b_errors: Floats) -> Floats:
        """Bounds on how far each entry of x is from the solution, with rounding and the errors of b."""
        if not b.any() and not b_errors.any():
            return np.zeros_like(b)
        rounding, method = self._transitions.rounding, self._method
        with np.errstate(invalid="ignore", over="ignore"):
            size = np.abs(b) + np.abs(x) + self._transitions.expect(np.abs(x))
            residual = np.abs(b - self._apply(x)) + rounding * size + b_errors
            if isinstance(method, _Iteration):
                bounds = np.full_like(b, largest(residual) * self._steps)
            else:
                bounds = 2 * method.solve(residual)
                if isinstance(method, Factors):
                    # Without subtraction, each operation changes the result by a few roundings at most.
                    relative = 8 * ROUNDING * method.work + 2 * rounding * len(b)
                    bounds = np.fmin(bounds, method.solve(relative * np.abs(b) + 2 * b_errors))
        return np.where(np.isnan(bounds), np.inf, bounds)

    def _apply(self, x: Floats, transposed: bool = False) -> Floats:
        return x - self._gamma * (self._transitions.push if transposed else self._transitions.expect)(x)

    def _iterate_to_precision(
        self, method: _Iteration, b: Floats, guess: Floats | None, transposed: bool
    ) -> Floats | None:
        if math.isinf(self._steps):
            ones = np.ones_like(b)
            steps = self._iterate(method, ones, None, False, lambda x: 0.01)
            if steps is None:
                return None
            missed = largest(ones - self._apply(steps)) + 2 * self._transitions.rounding * largest(steps)
            if missed > 0.5:
                return None
            self._steps = largest(steps) / (1 - missed)
        floor = min(self._transitions.rounding, 32 * ROUNDING) * 2
        if floor * self._steps > WORST_PRECISION and not method.last_resort:
            return None
        wanted = max(PRECISION / self._steps, floor)
        scale = largest(b)
        x = self._iterate(
            method,
            b / scale,
            None if guess is None else guess / scale,
            transposed,
            lambda x: wanted * largest(x),
        )
        return None if x is None else x * scale

    def _iterate(
        self,
        method: _Iteration,
        b: Floats,
        guess: Floats | None,
        transposed: bool,
        allowed: Callable[[Floats], float],
    ) -> Floats | None:
        """Refine x until no entry of the residual is above `allowed(x)`."""
        n, factors = len(b), method.preconditioner

        matrix = LinearOperator((n, n), lambda x: self._apply(x, transposed), dtype=float)
        inverse = LinearOperator(
            (n, n), lambda x: factors.solve(x, transposed) if factors else x, dtype=float
        )
        # BiCGSTAB breaks down if its first residual has few entries, as where only a goal pays.
        jitter = np.random.default_rng(0).standard_normal(n) / (10 * math.sqrt(n))
        x, before = np.zeros(n) if guess is None else guess, math.inf
        with np.errstate(all="ignore"):
            while True:
                residual = b - self._apply(x, transposed)
                if (worst := largest(residual)) <= allowed(x):
                    return x
                length = float(np.linalg.norm(residual))
                # Close to the goal, rounding slows progress, and one more round usually gets there.
                if not length < (0.9 if worst < 100 * allowed(x) else method.shrink) * before:
                    return None
                before, unit, shrink = length, residual / length, max(allowed(x) / worst / 4, 1e-13)
                if method.last_resort:
                    step, _ = gcrotmk(matrix, unit, rtol=max(shrink, 1e-6), maxiter=40, M=inverse)
                else:
                    step, _ = bicgstab(matrix, unit, jitter, rtol=shrink, maxiter=STEPS_PER_ROUND, M=inverse)
                x = x + length * step


def _methods(transitions: Transitions, gamma: float) -> Iterator[Factors | _SuperLU | _Iteration]:
    n = len(transitions.ends)
    large = transitions.order is None and n > 10 * FEW_NODES
    slow = large and _suits_superlu(transitions, gamma)
    if large and not slow:
        yield _Iteration()
    if factors := transitions.quick_factors(gamma):
        yield factors
    # SuperLU cannot be stopped, so it gets only what is sure to fit.
    if slow and is_narrow(transitions.matrix, transitions.banded_order):
        yield _SuperLU(transitions.matrix, gamma)
    preconditioner = transitions.factors(gamma, transitions.banded_order, fill=False)
    yield _Iteration(preconditioner)
    order, work = dissected_order(transitions.matrix) or (None, math.inf)
    patient = _Iteration(preconditioner, shrink=0.5, last_resort=True)
    if work > max(10_000 * transitions.n_entries, 2e9):
        yield patient
    if order is not None and (factors := transitions.factors(gamma, order)):
        yield factors
    yield patient


def _suits_superlu(transitions: Transitions, gamma: float) -> bool:
    """Whether the chain is as deep as a grid, and γ within `SUPERLU_STEPS`."""
    fewest, most = SUPERLU_STEPS
    if len(transitions.stages) > 1 or not 1 / most <= 1 - gamma <= 1 / fewest:
        return False
    side = math.sqrt(len(transitions.ends))
    return depth(*breadth_first_order(transitions.matrix, 0), side) > side / 2
