"""Van der Vorst's BiCGSTAB, without BLAS, whose threads cost more than they save when cores are busy."""

from collections.abc import Callable

import numpy as np

from tdlab.support.arrays import Floats

Operator = Callable[[Floats], Floats]


def bicgstab(apply: Operator, precondition: Operator, b: Floats, shrink: float, steps: int) -> Floats:
    """An x with `apply(x)` near b: the first to shrink the residual by `shrink`, or else the best met."""
    x, residual, direction = np.zeros_like(b), b.copy(), b.copy()
    # With b itself as the shadow, a b with few entries makes the method break down.
    shadow = np.random.default_rng(0).random(len(b))
    overlap, best, least = dot(shadow, residual), x, dot(b, b)
    goal = least * shrink**2
    for _ in range(steps):
        along = precondition(direction)
        image = apply(along)
        length = overlap / dot(shadow, image)
        x = x + length * along
        residual -= length * image
        if dot(residual, residual) <= goal:
            return x
        across = precondition(residual)
        echo = apply(across)
        weight = dot(echo, residual) / dot(echo, echo)
        x += weight * across
        residual -= weight * echo
        squares = dot(residual, residual)
        if squares < least:
            best, least = x, squares
        if not squares > goal:
            break
        overlap, before = dot(shadow, residual), overlap
        direction -= weight * image
        direction *= overlap / before * length / weight
        direction += residual
    return best


def dot(one: Floats, other: Floats) -> np.float64:
    return np.float64(np.einsum("i,i", one, other))
