"""Pair a table's updates with a probe's transitions. Which entry serves a state and action is learned too."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from itertools import pairwise, product
from typing import Any

from tdlab.auditor.inference.observed_update import Choice, Reading, best_actions, observe_next, step_of
from tdlab.auditor.inference.update_log import Pair, Replay, Row, Update, UpdateLog, Values, split
from tdlab.auditor.recording.observations import Table, Transition
from tdlab.auditor.recording.q_snapshots import atoms


@dataclass
class TableMapping:
    """Where the code keeps each state and action, and how many steps its updates lag behind."""

    rows: dict[Any, Row]
    actions: dict[Any, Hashable]
    action_first: bool
    lag: int
    agreement: float = 0.0

    def __post_init__(self) -> None:
        self._plain = all(row == atoms(state) for state, row in self.rows.items())

    def row(self, state: Any) -> Row | None:
        return self.rows.get(state) or (atoms(state) if self._plain else None)

    def pair(self, transition: Transition) -> Pair:
        return self.row(transition.state) or (), self.actions.get(transition.action, transition.action)


def _commonest(pairs: list[tuple[Any, Any]]) -> dict[Any, Any]:
    return {key: value for (key, value), _ in reversed(Counter(pairs).most_common())}


def learn_mapping(log: UpdateLog, transitions: list[Transition]) -> TableMapping | None:
    """The mapping that most updates agree with, if there is one."""
    updates = [
        u for u in log.updates if u.learns and u.write.variables is not None and u.write.transitions > 1
    ]
    best = None
    for action_first, lag in product((False, True), (0, 1)):
        matched = [
            (transitions[u.write.transitions - 1 - lag], split(u.leader or (), action_first)) for u in updates
        ]
        rows = _commonest([(transition.state, row) for transition, (row, _) in matched])
        actions = _commonest([(transition.action, action) for transition, (_, action) in matched])
        mapping = TableMapping(rows, actions, action_first, lag)
        agreeing = sum(mapping.pair(transition) == pair for transition, pair in matched)
        mapping.agreement = agreeing / max(1, len(matched))
        is_one_to_one = len(set(actions.values())) == len(actions)
        if is_one_to_one and mapping.agreement > (best.agreement if best else 0.6):
            best = mapping
            if best.agreement > 0.95:
                break
    return best


def read_probed(
    log: UpdateLog, transitions: list[Transition], mapping: TableMapping, learning: set[int]
) -> Reading:
    """The steps and choices of a probed table. `learning` holds the episodes in which any table changed."""
    replay = Replay(log, mapping.action_first)
    reading = Reading(log, "probe", replay.starts_with_a_zero_row(), mapping=mapping)
    episodes: dict[int, list[int]] = defaultdict(list)
    for index, transition in enumerate(transitions):
        episodes[transition.episode].append(index)
    following = {index: after for run in episodes.values() for index, after in pairwise(run)}
    own = {
        transitions[u.write.transitions - 1].episode for u in log.updates if u.learns and u.write.transitions
    }
    answered: set[int] = set()

    def record(update: Update) -> None:
        latest = update.write.transitions - 1
        touched = {replay.pair(path) for path in (*update.changes, update.leader or ())}
        candidates = (i for i in (latest - mapping.lag, latest) if i >= 0 and i not in answered)
        index = next((i for i in candidates if mapping.pair(transitions[i]) in touched), None)
        if index is None:
            if latest >= 0 and update.changes and not transitions[latest].terminated:
                stray = step_of(update, replay.pair(update.leader or ()), replay, latest + 1, 0, False)
                earlier, last = transitions[latest - 1], transitions[latest]
                is_stale = stray.pair == (mapping.row(earlier.state), mapping.pair(last)[1])
                is_stale &= earlier.episode == last.episode and not {latest - 1, latest} & answered
                (reading.stale if is_stale else reading.strays).append(stray)
            return
        answered.add(index)
        transition = transitions[index]
        first = episodes[transition.episode][0] == index
        step = step_of(update, mapping.pair(transition), replay, len(answered), transition.episode, first)
        observe_next(step, mapping.row(transition.next_state), replay)
        step.reward = transition.reward
        if transition.ends:
            step.ending = "terminated" if transition.terminated else "truncated"
        elif index in following:
            step.next_action = mapping.pair(transitions[following[index]])[1]
        else:  # the code's own step limit, unless the run stopped here
            step.ending = "truncated" if index + 1 < len(transitions) else "unknown"
        reading.add(step)

    made = log.table.first_transition
    earlier: Values = {}

    def choose_until(count: int) -> None:
        nonlocal made, earlier
        for index in range(made, count):
            transition = transitions[index]
            row, action = mapping.pair(transition)
            is_own = transition.episode in own
            if (values := replay.row(row)) and (is_own or transition.episode not in learning):
                # The action was drawn before the last update or after it, so that must not matter.
                began = episodes[transition.episode][0] == index
                if began or earlier == values or (earlier and best_actions(earlier) == best_actions(values)):
                    reading.choices.append(Choice(index + 1, row, values, action, is_own))
            earlier = replay.row(mapping.row(transition.next_state))
        made = max(made, count)

    for update in log.updates:
        replay.store(update.created)
        choose_until(update.write.transitions)
        if update.learns and update.write.variables is not None:
            record(update)
        replay.apply(update)
    choose_until(len(transitions))
    for index in range(min(answered, default=0), max(answered, default=0)):
        transition = transitions[index]
        if transition.terminated and transition.episode in own and index not in answered:
            reading.skipped.append(
                f"step {index + 1:,}: S = {transition.state!r}, A = {transition.action!r}, "
                f"R = {transition.reward:.6g}, terminated"
            )
    return reading.finish()


def episodes_changed(tables: Iterable[Table], transitions: list[Transition]) -> set[int]:
    """The episodes in which an entry of any of the tables changed."""
    writes = (write for table in tables for write in table.writes if write.transitions)
    return {
        transitions[write.transitions - 1].episode
        for write in writes
        if any(old is not None and new for old, new in write.changes.values())
    }
