"""Recover the transitions of code with an environment of its own, from its writes and its variables.

The entry written next gives the next state and the action executed there. Where an episode ends, the next
state is read from the variables that held it at the other steps.
"""

from collections import Counter
from collections.abc import Hashable
from itertools import pairwise

from tdlab.auditor.inference.observed_update import Choice, Reading, Step, observe_next, step_of
from tdlab.auditor.inference.update_log import Pair, Replay, Row, Update, UpdateLog
from tdlab.auditor.recording.frame_variables import Variables
from tdlab.auditor.recording.observations import Write
from tdlab.auditor.variable_names import is_later, mentions, role_of


def _next_state_names(links: list[tuple[Variables, Row, Row]], by_name: bool) -> list[str]:
    """For each place in a row's key, the variable that held the next row's."""
    moved = [link for link in links if link[1] != link[2]]
    sample = moved[:: max(1, len(moved) // 60)]
    names = []
    for place in range(min((len(after) for _, _, after in sample), default=0)):
        votes = Counter(
            name for variables, _, after in sample for name, x in variables.items() if x == after[place]
        )
        named = [name for name in votes if not by_name or (is_later(name) and mentions(name[:40], "state"))]
        name = max(named, key=lambda name: (votes[name], role_of(name) == "state"), default="")
        if votes[name] < (0.1 if by_name else 0.6) * len(sample):
            return []
        names.append(name)
    return names


def _held(variables: Variables, names: list[str]) -> Row | None:
    is_held = names and all(name in variables for name in names)
    return tuple(variables[name] for name in names) if is_held else None


def _flag(variables: Variables, role: str) -> bool | None:
    flags = (x for name, x in variables.items() if isinstance(x, bool) and role_of(name) == role)
    return next(flags, None)


def _action_first(log: UpdateLog) -> bool:
    """Whether the table is indexed by action and then by state, going by the variables that index it."""
    sample = [(u.leader, u.write.variables) for u in log.updates if u.leader and u.write.variables][:200]
    actions = [[x for name, x in variables.items() if role_of(name) == "action"] for _, variables in sample]
    first, last = (
        sum(path[end] in held for (path, _), held in zip(sample, actions, strict=True)) for end in (0, -1)
    )
    return first > 0.95 * len(sample) > last


def read_traced(log: UpdateLog, by_name: bool = False) -> Reading:
    """The steps and choices of a table that no probe fed.

    Where one loop runs many short episodes, the row written next is seldom the next state. `by_name` then
    takes that from a variable named for it.
    """
    replay = Replay(log, _action_first(log))
    reading = Reading(log, "trace", replay.starts_with_a_zero_row(), action_first=replay.action_first)
    updates = [update for update in log.updates if update.learns and update.write.variables is not None]
    pairs = [replay.pair(update.leader or ()) for update in updates]
    # Two updates belong to one episode only if one run of the innermost loop made both.
    per_loop = Counter(update.write.loop for update in updates)
    # A sweep that changes nothing leaves no write, so they must also come from adjoining iterations.
    writes = [update.write for update in updates]
    linked = [a.loop == b.loop and b.iteration - a.iteration <= 1 for a, b in pairwise(writes)]
    links = [
        (u.write.variables, pairs[i][0], pairs[i + 1][0]) for i, u in enumerate(updates[:-1]) if linked[i]
    ]
    names = _next_state_names(
        [(variables, row, after) for variables, row, after in links if variables], by_name
    )
    one_loop = max(per_loop.values(), default=0) > 0.9 * len(updates)

    def ahead(index: int, update: Update) -> tuple[Row | None, Hashable | None]:
        """The next state, and the action taken there if the episode went on."""
        variables = update.write.variables or {}
        held = _held(variables, names)
        if index >= len(linked) or not linked[index]:
            return held, None
        row, action = pairs[index + 1]
        # Where one loop runs every episode, a new one shows as a jump, a flag or a return to the start.
        flagged = any(_flag(variables, role) for role in ("done", "terminated", "truncated"))
        if held not in (None, row) or flagged or (one_loop and row == pairs[0][0]):
            return held, None
        return row, action

    episode, first, index = 0, True, 0
    for update in log.updates:
        if index < len(updates) and update is updates[index]:
            step = step_of(update, pairs[index], replay, index + 1, episode, first)
            next_row, step.next_action = ahead(index, update)
            observe_next(step, next_row, replay)
            first = step.next_action is None
            step.ending = "unknown" if first else None
            # A return to the start may be a move like any other, so it is no proof that an episode began.
            if one_loop:
                before = reading.steps[-1] if index and reading.steps and linked[index - 1] else None
                step.first &= before is not None and before.next_row not in (None, step.row)
            else:
                step.first &= update.write.iteration <= 1
            episode, index = episode + first, index + 1
            reading.add(step)
        replay.apply(update)
    _name_endings(reading.steps, Counter(step.loop for step in reading.steps))
    reading.skipped = _skipped_endings(writes, names, reading.steps)
    reading.choices = _choices(reading.steps, set(pairs))
    return reading.finish()


def _name_endings(steps: list[Step], lengths: Counter[int]) -> None:
    """A state that episodes end on and never leave is terminal. The longest may have met a time limit."""
    # An episode may also begin on a terminal state, so with a loop for each only arrivals count.
    left = {step.row for step in steps if not (step.first and len(lengths) > 5)}
    longest = max(lengths.values(), default=0)
    endings = [step for step in steps[:-1] if step.ending]
    arrivals = Counter(step.next_row for step in endings if step.next_values and step.next_row not in left)
    cut = {step for step in endings if lengths[step.loop] == longest >= 10 and step.next_row in left}
    for step in endings:
        is_early = len(lengths) > 5 and lengths[step.loop] < longest and arrivals.total() >= 3
        if _flag(step.variables, "truncated") and _flag(step.variables, "terminated") is False:
            step.ending = "truncated"
        elif arrivals[step.next_row] >= (1 if is_early else 3):
            step.ending = "terminated"
        elif step in cut and len({other.loop for other in cut}) >= 3:
            step.ending = "truncated"


def _skipped_endings(writes: list[Write], names: list[str], steps: list[Step]) -> list[str]:
    """The episodes that took one more step after their last update, and ended there with a reward."""
    known = {None} | {row for step in steps for row in (step.row, step.next_row)}
    skipped, lengths = [], set()
    for number, (write, following) in enumerate(pairwise(writes), 1):
        # An update that comes after the loop belongs to an outer one, which was entered earlier.
        if (variables := write.at_exit) and following.loop > write.loop and following.site == write.site:
            flagged = _flag(variables, "terminated") or _flag(variables, "done")
            reward = next((x for name, x in variables.items() if role_of(name) == "reward"), 0)
            if reward and (flagged or _held(variables, names) not in known):
                skipped.append(f"the step after update {number:,}: R = {reward}, and the loop is left")
                lengths.add(write.iteration)
    return skipped if len(lengths) > 1 else []  # episodes of one length met a time limit


def _choices(steps: list[Step], used: set[Pair]) -> list[Choice]:
    choices = []
    for before, step in zip([None, *steps], steps, strict=False):
        if before is None or before.ending or before.next_values == step.values:
            # An action that is never taken in a state may be illegal there.
            values = {action: x for action, x in step.values.items() if (step.row, action) in used}
            choices += [Choice(step.number, step.row, values, step.action)] if values else []
    return choices
