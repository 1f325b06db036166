"""From a file's statements to a model."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from tdlab.errors import InputError, check_flag
from tdlab.formats.pomdp.lexer import ALL, Items, Words
from tdlab.formats.pomdp.parser import Statements
from tdlab.formats.pomdp.probability_table import ProbabilityTable
from tdlab.formats.pomdp.wildcards import check_outcomes_fit
from tdlab.formats.terminal_states import pays_on_leaving
from tdlab.formats.text_decoding import read_text
from tdlab.problems.build_model import absorbing_states, build_model, is_far_from_one, unless_rounding
from tdlab.problems.model import Model, Starts
from tdlab.support.arrays import Bools, Floats, Ints
from tdlab.support.files import PathLike
from tdlab.support.labels import quoted

# What the format cannot hold, `write_pomdp` puts in comments that other solvers skip.
_OBSERVES_START = re.compile(r"^# tdlab: first_observation=True\s*$", re.MULTILINE)
_TIME_LIMIT = re.compile(r"^# tdlab: time_limit=([0-9]{1,19})\s*$", re.MULTILINE)


def read_pomdp(
    path: PathLike,
    gamma: float | None = None,
    terminal: Iterable[Any] | str | int = (),
    terminal_rewards: bool | None = None,
    first_observation: bool | None = None,
    encoding: str | None = None,
) -> Model:
    """Read a .pomdp or .mdp file. `gamma` replaces its discount.

    Entering a state that absorbs and pays nothing ends the episode. So does entering one that `terminal`
    names or numbers. As in pomdp-solve and SARSOP, nothing is observed before the first action, unless
    `first_observation` is true or `write_pomdp` has marked the file so.
    """
    text, decoding = read_text(path, encoding)
    file = Statements(Words(str(path), text))
    notes = ["The file gives costs, so the rewards are their negatives."] if file.sign < 0 else []
    notes += decoding if decoding and not all(map(str.isascii, file.words.all)) else ()
    if first_observation is None and _OBSERVES_START.search(text):
        first_observation = True
        notes.append(
            "The start is observed, as a comment in the file asks. "
            "first_observation=False reads it as other solvers do."
        )
    observes_start = first_observation is not None and check_flag("first_observation", first_observation)
    gamma = file.discount if gamma is None else gamma
    if gamma is None:
        raise InputError(f"{path} has no 'discount:'; add one, or give gamma (--gamma).")
    n_states = len(file.states.labels)
    named = _named_states(path, file.states, terminal)
    transitions = _probabilities(file, "T")
    emissions = None if file.observations is None else _probabilities(file, "O")
    paying = np.zeros_like(named)
    if named.any():
        cells, _, reward = _outcomes(file, transitions, emissions)
        paying = pays_on_leaving(str(path), file.states.labels, named, cells[1], reward, terminal_rewards)
    ends = named & ~paying
    cells, probability, reward = _outcomes(file, transitions.staying_in(ends), emissions)
    action, state, next_state = cells[:3]
    reward[ends[state]] = 0
    ends |= absorbing_states(n_states, state, next_state, reward)

    observed: dict[str, Any] = {"start": file.start}
    if file.observations is not None and emissions is not None:
        shows_state = file.observations.labels == file.states.labels and emissions.is_identity
        start_is_known = observes_start or np.count_nonzero(file.start) == 1
        if not (shows_state and start_is_known):
            start = _observed_starts(path, file.start, emissions) if observes_start else file.start
            observed = {"start": start, "observations": file.observations.labels, "observation": cells[3]}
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
        terminated=ends[next_state] | paying[state],
        time_limit=int(limit[1]) if (limit := _TIME_LIMIT.search(text)) else None,
        costs=file.sign < 0,
        notes=tuple(notes),
        **observed,
    )


def _outcomes(
    file: Statements, transitions: ProbabilityTable, emissions: ProbabilityTable | None
) -> tuple[list[Ints], Floats, Floats]:
    """The cells of R that can occur, with the probability and the reward of each."""
    row, next_state, probability = transitions.cells
    action, state = np.divmod(row, len(file.states.labels))
    cells = [action, state, next_state]
    if emissions is not None:
        arrival = action * len(file.states.labels) + next_state
        check_outcomes_fit(file.words.name, emissions.counts[arrival].sum(dtype=np.float64))
        entry, observation, emitted = emissions.of_rows(arrival)
        cells, probability = [*(field[entry] for field in cells), observation], probability[entry] * emitted
    return cells, probability, file.sign * file.tables["R"].look_up(*cells)[0] + 0.0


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


def _probabilities(file: Statements, table: str) -> ProbabilityTable:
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
    return ProbabilityTable(rules.shape, row, column, probability / unless_rounding(totals)[row])


def _observed_starts(path: PathLike, start: Floats, emissions: ProbabilityTable) -> Starts:
    if emissions.depends_on_action:
        raise InputError(
            f"{path}: O depends on the action, so it does not say what is observed before the first one; "
            "leave out first_observation."
        )
    states = np.flatnonzero(start)
    entry, observation, probability = emissions.of_rows(states)
    return Starts(start[states[entry]] * probability, states[entry], observation)
