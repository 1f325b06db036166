"""Give rows and actions to a table whose pairs have single keys, as in `q[4 * s + a]` or `q[f"{s} {a}"]`."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import replace
from itertools import product
from statistics import mode
from typing import Any

from tdlab.auditor.recording.observations import Table, Transition, Write
from tdlab.auditor.recording.q_snapshots import Changes, KeyPath, atoms, entries
from tdlab.auditor.variable_names import role_of

StateAction = tuple[Hashable, Hashable]


def unflattened(table: Table, transitions: list[Transition]) -> Table:
    """The same writes to a dict of pairs, if each key serves one pair. Otherwise the table as it is."""
    updates = [
        w for w in table.writes if w.keys and w.variables and w.changes.get(w.keys, (None,))[0] is not None
    ]
    for pairs in _candidates(updates, transitions):
        links = set(zip((write.keys for write in updates), pairs, strict=True))
        if len(updates) > 1.1 * len(links) and len(links) == len(dict(links)) == len(set(pairs)):
            return _relabelled(table, {key or (): pair for key, pair in links}, transitions)
    return table


def _candidates(updates: list[Write], transitions: list[Transition]) -> Iterator[list[StateAction]]:
    """Lists of the pairs that the updates may be about: a probe's last, or what two variables hold."""
    if transitions:
        yield [transitions[write.transitions - 1][:2] for write in updates]
        return
    held: list[dict[str, Any]] = [defaultdict(tuple) for _ in updates]
    for values, write in zip(held, updates, strict=True):
        for name, value in (write.variables or {}).items():
            values[re.sub(r"\[\d+\]", "", name)] += (value,)
    states, actions = (
        [name for name in held[0] if role_of(name) == role] if held else [] for role in ("state", "action")
    )
    for state, action in product(states, actions):
        yield [(values[state], (*values[action], None)[0]) for values in held]


def _relabelled(table: Table, pairs: dict[KeyPath, StateAction], transitions: list[Transition]) -> Table:
    start = entries(table.initial)
    for write in table.writes:
        start |= {path: new for path, (old, new) in write.changes.items() if old is None}
    states = {state for state, _ in pairs.values()} | {transition.next_state for transition in transitions}
    actions = sorted({action for _, action in pairs.values()}, key=str)
    initial = dict.fromkeys(product(states, actions), mode(start.values()))
    initial |= {pair: start[path] for path, pair in pairs.items()}

    def relabelled(write: Write) -> Write:
        changes: Changes = {pairs[p]: c for p, c in write.changes.items() if p in pairs and c[0] is not None}
        return replace(write, changes=changes, keys=atoms(pairs[write.keys]) if write.keys in pairs else None)

    writes = [relabelled(w) for w in table.writes if w.changes.get(w.keys or (), (0,))[0] is not None]
    return replace(table, initial=initial, writes=writes)
