"""From a policy as the user gives it to checked probabilities on the model's own rows."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tdlab.agents.features.tabular import Rows
from tdlab.agents.policies.function_policy import FunctionPolicy
from tdlab.agents.policies.tabular_policy import Policy
from tdlab.errors import InputError
from tdlab.exact.evaluation.product_mdp import ProductMDP, product_mdp, with_rows
from tdlab.exact.pomdp.histories import ControllerRows, histories_of
from tdlab.problems.build_model import SUM_TOLERANCE
from tdlab.problems.memory_bits import model_with
from tdlab.problems.model import Model
from tdlab.support.arrays import Bools, Floats, Ints
from tdlab.support.labels import Labels, Numbering, as_key, quoted
from tdlab.support.paired_labels import Paired

PolicyLike = Policy | ArrayLike | Callable[[Any], Any] | Mapping[Any, Any]


class _Target(NamedTuple):
    """The rows that a policy must fit, and the name of their problem."""

    name: str
    rows: Rows
    occurring: Callable[[], Bools]
    """Finds the rows in which some policy may have to act."""


def match_policy(model: Model, policy: PolicyLike) -> tuple[ProductMDP, Floats]:
    """The product MDP for the policy's memory, and its (rows, actions) probabilities there."""
    product, target = _target(model, policy.rows if isinstance(policy, Policy) else None)
    return product, _match(target, policy)


def match_rows(name: str, rows: Rows, policy: PolicyLike) -> Floats:
    """The policy's probabilities on `rows`, for a problem without a model, in which any row may occur."""
    return _match(_Target(name, rows, lambda: np.ones(len(rows), np.bool_)), policy)


def match_stack(model: Model, rows: Rows) -> tuple[ProductMDP, Callable[[Floats], Floats]]:
    """The product MDP for such rows, and what takes (policies, rows, actions) to its own rows."""
    product, target = _target(model, rows)
    return product, _translator(target, rows)


def _target(model: Model, like: Rows | None) -> tuple[ProductMDP, _Target]:
    model = model if like is None else model_with(model, like.actions)
    if isinstance(like, ControllerRows):
        product = with_rows(model, histories_of(model, like))
    else:
        product = (
            product_mdp(model) if like is None else product_mdp(model, like.memory, like.remember_actions)
        )

    def occurring() -> Bools:
        if product.plain:
            return model.reachable
        return np.bincount(product.observation_row, minlength=len(product.rows)) > 0

    return product, _Target(model.name, product.rows, occurring)


def _match(target: _Target, policy: PolicyLike) -> Floats:
    if isinstance(policy, Policy):
        stack = _translator(target, policy.rows)(policy.probabilities[None])
    elif callable(policy) or isinstance(policy, Mapping):
        rows = target.rows
        function = FunctionPolicy(policy, rows.actions)
        table = function.tabulate(rows.labels, target.occurring(), lambda row: _describe(rows, row))
        stack = _checked(target, table[None])
    else:
        stack = _checked(target, _from_array(target.rows, policy)[None])
    probabilities: Floats = stack[0]
    return probabilities


def _translator(target: _Target, rows: Rows) -> Callable[[Floats], Floats]:
    """In a row that `rows` lacks, a policy acts uniformly."""
    own = target.rows
    if (rows.memory, rows.remember_actions) != (own.memory, own.remember_actions):
        raise InputError(
            f"the policy has memory={rows.memory} and remember_actions={rows.remember_actions}; "
            f"give one with memory={own.memory} and remember_actions={own.remember_actions}."
        )
    if rows is not own:
        observation = _numbers(target, "observations", rows.observations, own.observations)
        action = _numbers(target, "actions", rows.actions, own.actions)
        action_before, seen = np.divmod(rows.histories, rows.empty + 1)
        symbols = own.symbol(np.append(observation, own.empty)[seen], np.append(-1, action)[action_before])
        row = _find(symbols, own.histories)

    def translate(probabilities: Floats) -> Floats:
        given = probabilities = np.asarray(probabilities, np.float64)
        if given.shape[1:] != rows.legal.shape:
            raise InputError(
                f"the policy's probabilities have shape {given.shape[1:]}; give {rows.legal.shape}, "
                "one for each of its rows and actions."
            )
        if rows is not own:
            probabilities = np.repeat(own.uniform[None], len(given), axis=0)
            probabilities[:, row[row >= 0]] = 0
            probabilities[:, row[row >= 0, None], action] = given[:, row >= 0]
        return _checked(target, probabilities)

    return translate


def _numbers(target: _Target, kind: str, theirs: Labels, own: Labels) -> Ints:
    """The target's number for each label. Mere numbers, as a live environment gives, go by position."""
    if isinstance(theirs, Paired) and isinstance(own, Paired):
        numbers = _numbers(target, kind, theirs.plain, own.plain)
        return np.add.outer(np.arange(0, len(own), len(own.plain)), numbers).ravel()
    if isinstance(theirs, range) and len(theirs) != len(own):
        raise InputError(
            f"the policy is for {len(theirs):,} {kind} and {target.name} has {len(own):,}; "
            "give a policy for this problem."
        )
    if theirs is own or (isinstance(theirs, range) and theirs == own):
        return np.arange(len(own))
    try:
        return np.array(list(map(Numbering(kind.removesuffix("s"), own), theirs)), np.int64)
    except InputError as error:
        if as_key(list(theirs)) == tuple(range(len(own))):
            return np.arange(len(own))
        raise InputError(f"the policy does not fit {target.name}: {error}") from None


def _find(histories: Ints, among: Ints) -> Ints:
    """The place of each history in `among`, or -1."""
    if np.array_equal(histories, among):
        return np.arange(len(among))
    kind = np.zeros(len(among) + len(histories), np.int64)
    for column in np.concatenate([among, histories]).T:
        kind = np.unique(kind * (column.max() + 1) + column, return_inverse=True)[1]
    place = np.full(len(kind), -1)
    place[kind[: len(among)]] = np.arange(len(among))
    return place[kind[len(among) :]]


def _from_array(rows: Rows, policy: ArrayLike) -> Floats:
    n_rows, n_actions = rows.legal.shape
    wanted = (
        f"give a Policy, a ({n_rows}, {n_actions}) array of probabilities, an array of {n_rows} action "
        "numbers, or a function from observation to action"
    )
    try:
        array = np.asarray(policy, np.float64)
    except (TypeError, ValueError):
        raise InputError(
            f"the policy is a {type(policy).__name__} that is not all numbers; {wanted}."
        ) from None
    # The row for seeing nothing at the start comes last, and may be left out.
    shortest = n_rows - (rows.histories[-1].tolist() == [rows.empty])
    if array.ndim == 0 or len(array) not in (n_rows, shortest) or array.shape[1:] not in ((), (n_actions,)):
        raise InputError(f"the policy has shape {array.shape}; {wanted}.")
    if array.ndim == 1:
        wrong = ~np.isin(array, np.arange(n_actions))
        if wrong.any():
            raise InputError(
                f"the policy's action for {_describe(rows, int(wrong.argmax()))} is {array[wrong][0]:g}; "
                f"give a whole number from 0 to {n_actions - 1}."
            )
        array = (array[:, None] == np.arange(n_actions)).astype(np.float64)
    return np.concatenate([array, rows.uniform[len(array) :]])


def _checked(target: _Target, probabilities: Floats) -> Floats:
    """Refuse what is no distribution over the legal actions; in a row that cannot occur, make it uniform."""
    rows = target.rows
    if not rows.legal.all():
        probabilities = np.where(np.isnan(probabilities) & ~rows.legal, 0, probabilities)
    with np.errstate(invalid="ignore"):
        total = np.einsum("ijk->ij", probabilities)
    wrong = ~(np.abs(total - 1) <= SUM_TOLERANCE)
    misplaced = (probabilities < 0) | ((probabilities > 0) & ~rows.legal)
    if misplaced.any():
        wrong |= misplaced.any(axis=-1)
    if wrong.any():
        _refuse(rows, probabilities, wrong & target.occurring())
        probabilities = np.where(wrong[..., None], rows.uniform, probabilities)
        total = np.where(wrong, 1, total)
    scaled: Floats = probabilities / total[..., None]
    return scaled


def _refuse(rows: Rows, probabilities: Floats, wrong: Bools) -> None:
    if not wrong.any():
        return
    policy, row = np.argwhere(wrong)[0]
    given, place = probabilities[policy, row], _describe(rows, row)
    for action, probability, legal in zip(rows.actions, given, rows.legal[row], strict=True):
        if not 0 <= probability <= 1 + SUM_TOLERANCE:
            raise InputError(
                f"the policy's probability of action {quoted(action)} for {place} is {probability:g}; "
                "give a number from 0 to 1."
            )
        if probability > 0 and not legal:
            raise InputError(
                f"the policy takes action {quoted(action)} for {place}, where it is not legal; "
                "give it probability 0."
            )
    raise InputError(f"the policy's probabilities for {place} add up to {given.sum():.8g}, not 1.")


def _describe(rows: Rows, row: int) -> str:
    if rows.labels[row] is None:
        return "the start, where nothing is seen yet (observation None)"
    return f"{'observation' if rows.memory == 1 else 'history'} {quoted(rows.labels[row])}"
