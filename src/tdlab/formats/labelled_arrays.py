"""Arrays in any layout, or with labels, as one plain matrix for each action."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from scipy import sparse

from tdlab.errors import InputError
from tdlab.problems.labelled_outcomes import as_floats
from tdlab.support.labels import Labels, Numbering, as_key

LAYOUTS = {
    "ASS": "[action, state, next state]",
    "SAS": "[state, action, next state]",
    "SSA": "[state, next state, action]",
}


def checked_layout(layout: Any) -> str:
    letters = re.sub("[^A-Z]", "", str(layout).upper())
    if letters not in LAYOUTS:
        raise InputError(f"layout is {layout!r}; give {', '.join(map(repr, LAYOUTS))}.")
    return letters


def is_stack(value: Any) -> bool:
    """Whether `value` has three axes."""
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.dtype == object):
        return _dimensions(list(value[:1])) == 3
    return _dimensions(value) == 3 and value.shape[0] > 0


def by_action(what: str, stack: Any, layout: str) -> tuple[Any, list[Any]]:
    """The actions' labels if there are any, and a square matrix for each action."""
    wanted = "give the shape (actions, states, states), or say which axis is which with layout='SAS' or 'SSA'"
    if not is_stack(stack):
        raise InputError(f"{what} is not a stack of matrices; {wanted}.")
    axis, labels = layout.index("A"), None
    if hasattr(stack, "to_pandas"):  # xarray
        name = stack.dims[axis]
        labels, matrices = stack.get_index(name), [m.to_pandas() for m in stack.transpose(name, ...)]
    elif axis == 0 and isinstance(stack, Mapping):
        labels, matrices = list(stack), list(stack.values())
    elif axis == 0:
        matrices = [stack[action] for action in range(np.shape(stack)[0] if is_sparse(stack) else len(stack))]
    else:
        if isinstance(stack, Mapping) or (isinstance(stack, list | tuple) and is_labelled(stack[0])):
            raise InputError(f"{what} has labels; give one matrix for each action, and leave out layout.")
        whole = stack if is_sparse(stack) else as_floats(what, stack)
        matrices = [whole[(slice(None),) * axis + (action,)] for action in range(whole.shape[axis])]
    matrices = [m if is_sparse(m) or is_labelled(m) else as_floats(what, m) for m in matrices]
    for action, matrix in enumerate(matrices):
        if matrix.shape != matrices[0].shape[:1] * 2:
            raise InputError(f"{what} has the shape {matrix.shape} for action {action}; {wanted}.")
    return labels, matrices


def is_sparse(value: Any) -> bool:
    return sparse.issparse(value)


def is_labelled(value: Any) -> bool:
    """A DataFrame or a Series."""
    return hasattr(value, "iloc")


def names_from(what: str, count: int, given: Any, *found: Any) -> Labels:
    """The names given, or else the first of those found on the arrays that do more than count."""
    if given is None:
        given = next((names for names in found if names is not None and not _only_counts(names)), None)
        if given is None:
            return range(count)
    labels = tuple(map(as_key, given)) if isinstance(given, Iterable) else ()
    if len(labels) != count or len(set(labels)) != count:
        raise InputError(
            f"{what} has {len(labels):,} names, {len(set(labels)):,} of them different; "
            f"give a list of {count:,} different names."
        )
    return labels


def order_of(what: str, noun: str, found: Any, wanted: Labels) -> Any:
    """The position among `found` of each of `wanted`. Labels that only count go by position."""
    if found is None or len(found) != len(wanted):
        return np.arange(len(wanted) if found is None else len(found))
    try:
        numbers = list(map(Numbering(noun, wanted), found))
    except InputError as error:
        if _only_counts(found):
            return np.arange(len(wanted))
        raise InputError(f"{what}: {error}") from None
    if len(set(numbers)) < len(numbers):
        raise InputError(f"{what} lists a {noun} twice; give each once.")
    return np.argsort(numbers)


def aligned(what: str, array: Any, **axes: Labels) -> Any:
    """A DataFrame or Series as an array whose axes are in these orders. Anything else stays as it is."""
    if not is_labelled(array):
        return array
    orders = (
        order_of(what, noun.removeprefix("next_"), found, axes[noun])
        for noun, found in zip(axes, array.axes, strict=False)
    )
    return as_floats(what, array)[np.ix_(*orders)]


def _only_counts(labels: Any) -> bool:
    return list(labels) == list(range(len(labels)))


def _dimensions(value: Any) -> int:
    if isinstance(value, list | tuple):
        return 1 + _dimensions(value[0]) if value else 1
    return getattr(value, "ndim", 0)
