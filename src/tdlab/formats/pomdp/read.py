"""From a file's statements to a model."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from tdlab.errors import InputError
from tdlab.formats.pomdp.lexer import ALL, Items, Words
from tdlab.formats.pomdp.parser import Statements
from tdlab.formats.pomdp.tor_tables import Chances
from tdlab.formats.pomdp.wildcards import check_outcomes_fit
from tdlab.formats.text_decoding import read_text
from tdlab.problems.build_model import absorbing_states, build_model, is_far_from_one, unless_rounding
from tdlab.problems.model import Model, Starts
from tdlab.support.arrays import Bools, Floats, Ints
from tdlab.support.files import PathLike
from tdlab.support.labels import quoted


def read_pomdp(path: PathLike, gamma: float | None = None, terminal: Iterable[Any] | str | int = ()) -> Model:
    """Read a .pomdp or .mdp file. `gamma` replaces its discount.

    Entering a state that absorbs and pays nothing ends the episode. So does entering one that `terminal`
    names or numbers.
    """
    file = Statements(Words(str(path), read_text(path)))
    gamma = file.discount if gamma is None else gamma
    if gamma is None:
        raise InputError(f"{path} has no 'discount:'; add one, or give gamma (--gamma).")
    n_states = len(file.states.labels)
    ends = _named_states(path, file.states, terminal)
    moves = _chances(file, "T")
    sights = None if file.observations is None else _chances(file, "O")

    row, next_state, probability = moves.staying_in(ends).cells
    action, state = np.divmod(row, n_states)
    cells = [action, state, next_state]
    if sights is not None:
        arrival = action * n_states + next_state
        check_outcomes_fit(str(path), sights.counts[arrival].sum(dtype=np.float64))
        move, observation, chance = sights.of_rows(arrival)
        action, state, next_state = (field[move] for field in cells)
        cells, probability = [action, state, next_state, observation], probability[move] * chance
    reward = np.where(ends[state], 0.0, file.sign * file.tables["R"].look_up(*cells)[0] + 0.0)
    ends |= absorbing_states(n_states, state, next_state, reward)

    sight: dict[str, Any] = {"start": file.start}
    if file.observations is not None and sights is not None:
        shows_state = file.observations.labels == file.states.labels and sights.is_identity
        if not shows_state:
            start = _starts(file.start, sights)
            sight = {"start": start, "observations": file.observations.labels, "observation": cells[3]}
    return build_model(
        name=Path(path).name,
        gamma=gamma,
        states=file.states.labels,
        actions=file.actions.labels,
        state=state,
        action=action,
        next_state=next_state,
        probability=probability,
        reward=reward,
        terminated=ends[next_state],
        notes=("The file gives costs, so the rewards are their negatives.",) if file.sign < 0 else (),
        **sight,
    )


def _named_states(path: PathLike, states: Items, names: Iterable[Any] | str | int) -> Bools:
    named = np.zeros(len(states.labels), np.bool_)
    for name in names if isinstance(names, Iterable) and not isinstance(names, str) else [names]:
        try:
            state = states[str(name)]
        except KeyError:
            state = ALL
        if state == ALL:
            raise InputError(f"{path}: terminal has {quoted(name)}; give {states.wanted}.")
        named[state] = True
    return named


def _chances(file: Statements, table: str) -> Chances:
    """T or O, with every row checked and divided by its sum."""
    rules = file.tables[table]
    n_actions, n_states, _ = rules.shape
    row, column, probability, position = rules.probabilities(file.start)
    totals: Floats = np.bincount(row, probability, n_actions * n_states).astype(np.float64)
    wrong = np.flatnonzero(is_far_from_one(totals))
    if len(wrong):
        action, state = divmod(int(wrong[0]), n_states)
        positions: Ints = position[row == wrong[0]]
        place = file.words.place(int(positions.max())) if len(positions) else file.words.name
        others = f" ({len(wrong):,} rows are wrong in all)" if len(wrong) > 1 else ""
        raise InputError(
            f"{place}: the {table} probabilities for action {quoted(file.actions.labels[action])}, state "
            f"{quoted(file.states.labels[state])} add up to {totals[wrong[0]]:.8g}, not 1{others}. "
            "Every action needs a full row in every state."
        )
    return Chances(rules.shape, row, column, probability / unless_rounding(totals)[row])


def _starts(start: Floats, sights: Chances) -> Floats | Starts:
    """Nothing is seen at first if what is seen depends on the action, since none has been taken."""
    if sights.depends_on_action:
        return start
    states = np.flatnonzero(start)
    entry, observation, chance = sights.of_rows(states)
    return Starts(start[states[entry]] * chance, states[entry], observation)
