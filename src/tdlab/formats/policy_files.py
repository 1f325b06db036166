"""A policy from a file: saved, exported, or written by hand as a table of states and actions."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tdlab.agents.features.tabular import Rows
from tdlab.agents.policies.export import (
    EXPORTED_ACTION,
    JSON_FORMAT,
    STEPS_LEFT,
    action_column,
    past_column,
)
from tdlab.agents.policies.plan import MAX_PLAN_STEPS, Plan
from tdlab.agents.policies.tabular_policy import Policy
from tdlab.errors import InputError
from tdlab.formats.csv.headers import Columns
from tdlab.formats.csv.reader import Source
from tdlab.formats.csv.typed_columns import Sheet
from tdlab.formats.policy_labels import BLANK, OTHERWISE, UNLISTED, label_numbers, with_others
from tdlab.formats.rounded_probabilities import undo_rounding
from tdlab.formats.text_decoding import read_text
from tdlab.problems import Problem
from tdlab.problems.build_model import is_far_from_one
from tdlab.problems.live_environment import Box
from tdlab.problems.model import Model
from tdlab.support.archive import kind_of
from tdlab.support.arrays import Bools, Floats, Ints, check_fits
from tdlab.support.labels import Labels, as_text, quoted
from tdlab.support.paired_labels import MAX_BITS, Paired

POLICY = Columns(
    required=("state", "action"),
    optional=("probability", STEPS_LEFT),
    numbers=r"probability(\[.*\])?|" + STEPS_LEFT,
    pattern=r"(observation|action)(_[1-9][0-9]{0,2}_ago(_bits)?|_bits)|probability\[.*\]|"
    + f"{EXPORTED_ACTION}(_bits)?",
)


def read_policy(source: Source, problem: Problem, columns: Any = None, **options: Any) -> Any:
    """The policy for `problem` in a file from `Policy.save` or `Policy.export`, or in a table.

    A table needs the columns state (or observation) and action. The state * stands for all that are not
    listed. With a column of probabilities, a state may have several rows. `options` say how to read a file.
    """
    if not isinstance(source, pd.DataFrame) and kind_of(source):
        return Policy.load(source)
    if isinstance(problem.observations, Box):
        raise InputError(
            f"{problem.name} has continuous observations, which no table lists; give a saved policy."
        )
    sheet = _sheet(source, columns, **options)
    if STEPS_LEFT in sheet:
        return _plan(sheet, problem.observations, problem.actions)
    starts_unseen = isinstance(problem, Model) and problem.starts_unseen
    policy = _from_sheet(sheet, problem.observations, problem.actions, starts_unseen)
    if isinstance(problem, Model) and not policy.rows.remembers:
        _check_complete(sheet, problem, policy.rows.histories[:, 0])
    return policy


def read_policy_with(source: Source, states: Labels, actions: Labels, titles: Sequence[str]) -> Any:
    """A policy that may name further states and actions. Its state may be under a log's own `titles`."""
    if not isinstance(source, pd.DataFrame) and kind_of(source):
        return Policy.load(source)
    try:
        sheet = _sheet(source, None)
    except InputError as error:
        try:
            sheet = _sheet(source, {"state": titles})
        except InputError:
            raise error from None
    titled = [role[len("probability[") : -1] for role in sheet.positions if role.startswith("probability[")]
    seen = [
        name
        for role in sheet.positions
        if re.match("state|observation_", role)
        for name in sheet.names(role)[0]
    ]
    taken = [*sheet.names("action")[0], *titled]
    return _from_sheet(
        sheet, with_others(states, seen, "state"), with_others(actions, taken, "action"), False
    )


def _sheet(source: Source, columns: Any, **options: Any) -> Sheet:
    if isinstance(source, pd.DataFrame) or Path(source).suffix.lower() != ".json":
        return Sheet(source, POLICY.titled(columns), **options)
    return Sheet(_from_json(Path(source), options.get("encoding")), POLICY, name=str(source))


def _from_sheet(sheet: Sheet, observations: Labels, actions: Labels, starts_unseen: bool) -> Policy:
    remember_actions = past_column("action", 1) in sheet
    if titles := [title for title in sheet.positions if title.endswith("_bits")]:
        largest = max(label_numbers(sheet, title, "setting", range(2**MAX_BITS)).max() for title in titles)
        bits = max(int(largest), 1).bit_length()
        observations, actions = Paired(observations, bits), Paired(actions, bits)
    shape = Rows(
        observations, actions, np.zeros((0, 1), np.int64), np.zeros((0, 0), np.bool_), remember_actions
    )
    histories, row = _distinct(_histories(sheet, shape))
    probabilities = _probabilities(sheet, actions, row, len(histories))
    if histories[0, 0] == UNLISTED:
        others = np.setdiff1d(np.arange(shape.empty + starts_unseen), histories[1:, 0])
        histories, chosen = np.append(histories[1:], others)[:, None], np.zeros(len(others), np.int64)
        order = histories[:, 0].argsort()
        histories = histories[order]
        probabilities = np.concatenate([probabilities[1:], probabilities[chosen]])[order]
    legal = np.ones(probabilities.shape, np.bool_)
    return Policy(Rows(observations, actions, histories, legal, remember_actions), probabilities)


def _plan(sheet: Sheet, states: Labels, actions: Labels) -> Plan:
    """Each number of steps left, from the largest down to 1, lists every state or has a row for *."""
    left, state = sheet.numbers(STEPS_LEFT), label_numbers(sheet, "state", "state", states)
    sheet.require("state")
    wrong = (left != left.round()) | (left < 1) | (left > MAX_PLAN_STEPS)
    if wrong.any():
        row = int(wrong.argmax())
        sheet.refuse(row, f"{STEPS_LEFT} is {left[row]:g}; give a whole number from 1 to {MAX_PLAN_STEPS:,}.")
    steps = int(left.max())
    check_fits(f"a plan of {steps:,} steps", 24 * steps * len(states) * len(actions), "give fewer")
    cells, rows = _distinct(np.column_stack([steps - left.astype(np.int64), state]))
    given, source = _probabilities(sheet, actions, rows, len(cells)), np.full((steps, len(states)), -1)
    others, listed = np.flatnonzero(cells[:, 1] == UNLISTED), np.flatnonzero(cells[:, 1] >= 0)
    source[cells[others, 0]] = others[:, None]
    source[cells[listed, 0], cells[listed, 1]] = listed
    if (source < 0).any():
        step, missing = divmod(int(source.argmin()), len(states))
        raise InputError(
            f"{sheet.source} gives no action for {quoted(states[missing])} at {STEPS_LEFT} {steps - step}; "
            f"add a row for it, or one for the state {OTHERWISE}, which stands for all others."
        )
    return Plan(Rows.plain(states, actions), given[source])


def _histories(sheet: Sheet, rows: Rows) -> Ints:
    memory = 1
    while past_column("observation", memory) in sheet:
        memory += 1
    past = {past_column("observation", ago) for ago in range(1, memory)}
    past |= {past_column("action", ago + 1) for ago in range(memory * rows.remember_actions)}
    if odd := past.symmetric_difference(column for column in sheet.positions if column.endswith("_ago")):
        raise InputError(
            f"{sheet.source}: the columns of the past have a gap at {min(odd)!r}; export it again."
        )
    symbols = []
    for ago in reversed(range(memory)):
        seen = label_numbers(
            sheet, past_column("observation", ago) if ago else "state", "state", rows.observations
        )
        action: Any = -1
        if rows.remember_actions:
            action = label_numbers(sheet, past_column("action", ago + 1), "action", rows.actions)
        if past and (seen == UNLISTED).any():
            sheet.refuse(
                int(seen.argmin()), f"{OTHERWISE} is for policies without memory; list the histories."
            )
        symbols.append(rows.symbol(np.where(seen == BLANK, rows.empty, seen), action))
    return np.stack(symbols, axis=1)


def _distinct(histories: Ints) -> tuple[Ints, Ints]:
    """The distinct histories in order, and each row's place among them. `np.unique` is slow on rows."""
    order = np.lexsort(histories.T[::-1])
    is_new = np.append(True, np.diff(histories[order], axis=0).any(axis=1))
    place = np.empty_like(order)
    place[order] = np.cumsum(is_new) - 1
    return histories[order[is_new]], place


def _probabilities(sheet: Sheet, actions: Labels, row: Ints, n_rows: int) -> Floats:
    action = label_numbers(sheet, "action", "action", actions)
    shares = (action[:, None] == np.arange(len(actions))).astype(np.float64)
    titles = [action_column("probability", label).strip() for label in actions]
    exported = "probability" not in sheet and any(title in sheet for title in titles)
    sheet.require("action", unless=exported)
    if "probability" in sheet:
        shares *= sheet.numbers("probability")[:, None]
    elif exported:
        given = np.stack([sheet.numbers(t) if t in sheet else np.zeros(len(sheet)) for t in titles], axis=1)
        original = given.argmax(axis=1)
        if EXPORTED_ACTION in sheet:
            original = label_numbers(sheet, EXPORTED_ACTION, "action", actions)
        # Otherwise someone has changed the action, and means it.
        as_exported = (action == original) | (action == BLANK)
        shares[as_exported] = given[as_exported]
    if (shares < 0).any():
        sheet.refuse(
            int((shares < 0).any(axis=1).argmax()), "a probability is negative; give one from 0 to 1."
        )
    probabilities = np.zeros((n_rows, len(actions)))
    np.add.at(probabilities, row, shares)
    rescaled, _ = undo_rounding(probabilities.ravel(), np.arange(n_rows).repeat(len(actions)))
    probabilities = rescaled.reshape(probabilities.shape)
    total = probabilities.sum(axis=1)
    wrong = np.flatnonzero(is_far_from_one(total)[row])
    if len(wrong):
        sheet.refuse(
            int(wrong[-1]),
            f"the probabilities for this state add up to {total[row[wrong[-1]]]:.8g}, not 1; "
            "list it once, or share 1 among its rows in a column 'probability'.",
        )
    probabilities /= total[:, None]
    return probabilities


def _check_complete(sheet: Sheet, model: Model, listed: Ints) -> None:
    """A forgotten state would be played at random, and the score would not be that of the user's rule."""
    table = model.outcomes
    state = table.pair // model.n_actions
    matters: Bools = np.bincount(state, ~table.terminated | (table.reward != 0), model.n_states) > 0
    matters &= model.legal.sum(axis=1) > 1
    arrives = model.reachable[state] & ~table.terminated & matters[table.next_state]
    needed = np.append(table.observation[arrives], model.starts.observation[matters[model.starts.state]])
    missing = np.setdiff1d(needed, listed)
    if len(missing):
        first = "the start, where nothing is seen (a blank state)"
        if missing[0] < model.n_observations:
            first = quoted(model.observations[missing[0]])
        more = f" and {len(missing) - 1:,} more" if len(missing) > 1 else ""
        raise InputError(
            f"{sheet.source} gives no action for {first}{more}; add rows for them, "
            f"or one for the state {OTHERWISE}, which stands for all others."
        )


def _from_json(path: Path, encoding: str | None) -> pd.DataFrame:
    text = read_text(path, encoding).text
    try:
        content = json.loads(text)
        if content["format"] != JSON_FORMAT:
            raise ValueError(f"its format is {content['format']!r}")
        table = pd.DataFrame(content["rows"], dtype=object)
        shares = np.array(table.pop("probabilities").tolist(), np.float64).T
        titles = [action_column("probability", action) for action in content["actions"]]
        names = table.drop(columns="q", errors="ignore").map(as_text, na_action="ignore")
        return names.assign(**dict(zip(titles, shares, strict=True)))
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        raise InputError(f"{path} is not an exported policy ({error}); give one, or a CSV table.") from None
