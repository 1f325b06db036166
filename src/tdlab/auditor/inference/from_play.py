"""Recover the choices made after training, by code with an environment of its own, from its loops' variables.

A loop plays episodes if a pair of its variables mostly holds a row and that row's best action, and the rows
follow one another as they did in training.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from itertools import pairwise, permutations

from tdlab.auditor.inference.observed_update import Choice, Reading, Step
from tdlab.auditor.inference.update_log import Pair, Replay, Row
from tdlab.auditor.recording.loops import Play
from tdlab.auditor.recording.observations import Site
from tdlab.auditor.variable_names import role_of

_MOSTLY = 0.6
_SAMPLE = 40

Episode = list[Choice]
State = tuple[tuple[str, ...], int]
"""The variables that hold the state, and whether they are read before an iteration (0) or after it (1)."""


def read_plays(
    runs: list[dict[Site, list[Play]]], steps: list[Step], reading: Reading, alone: bool
) -> list[Choice] | None:
    """The choices, over all runs, of the loops that play in the first. None if one could not be read."""
    successors: dict[Pair, set[Row | None]] = defaultdict(set)
    for step in steps:
        successors[step.pair].add(step.next_row)
    choices, unread = [], False
    for site in runs[0] or runs[-1]:
        first = (runs[0] or runs[-1])[site]
        if len(first) == 1 and not first[0].tallies:
            continue  # one episode with no score only shows the path
        loop = _Loop([play for plays in runs for play in plays.get(site, ())], reading, successors)
        found = loop.choices()
        unread |= found is None and loop.has_actions
        choices += found or []
    return None if unread and alone and not choices else choices


class _Loop:
    def __init__(self, plays: list[Play], reading: Reading, successors: dict[Pair, set[Row | None]]) -> None:
        self.successors = successors
        tables = {id(play.table): play.table for play in plays}
        replays = {key: Replay(reading.log, reading.action_first, table) for key, table in tables.items()}
        self.plays = [(replays[id(play.table)], play.iterations) for play in plays]
        self.width = len(reading.steps[0].row)
        self.held = {
            name: key
            for _, iterations in self.plays
            for iteration in iterations[:3]
            for name, key in iteration.items()
        }
        actions = {action for _, action in successors}
        self.actions = [name for name, key in self.held.items() if len(key) == 1 and key[0] in actions]
        self.has_actions = any(role_of(name) == "action" for name in self.actions)

    def choices(self) -> list[Choice] | None:
        fits = {}
        for action in self.actions:
            scores = ((self._greedy_share(state, action), state) for state in self._states(action))
            if (best := max(scores, default=(0.0, None)))[0] >= _MOSTLY and best[1]:
                fits[action] = best[0], best[1]
        if not fits:
            return None
        # The best action may be worked out and then passed over, so the least greedy one is the one taken.
        named = [action for action in fits if role_of(action) == "action"]
        action = min(named, key=fits.__getitem__) if named else max(fits, key=fits.__getitem__)
        return [choice for episode in self._episodes(fits[action][1], action) for choice in episode]

    def _states(self, action: str) -> Iterator[State]:
        whole = [(name,) for name, key in self.held.items() if len(key) == self.width]
        single = [name for name, key in self.held.items() if len(key) == 1 and name[0] != "<"]
        apart = permutations(single[:8], 2) if self.width == 2 else ()
        return ((names, when) for names in (*whole, *apart) for when in (0, 1) if action not in names)

    def _episodes(self, state: State, action: str, most: int | None = None) -> list[Episode]:
        episodes = []
        for replay, iterations in self.plays[:most]:
            episode: Episode = []
            for iteration in pairwise(iterations[:most]):
                row: tuple[Hashable, ...] = sum((iteration[state[1]].get(name, ()) for name in state[0]), ())
                if (values := replay.row(row)) and (taken := iteration[1].get(action, (None,))[0]) in values:
                    episode.append(Choice(len(episode) + 1, row, values, taken, learning=False))
            episodes.append(episode)
        return episodes

    def _greedy_share(self, state: State, action: str) -> float:
        """The share of iterations whose action was greedy, or 0 unless the states move as in training."""
        episodes = self._episodes(state, action, _SAMPLE)
        moves = [
            after.row in self.successors[choice.row, choice.action]
            for episode in episodes
            for choice, after in pairwise(episode)
            if (choice.row, choice.action) in self.successors
        ]
        iterations = sum(len(iterations[:_SAMPLE]) - 1 for _, iterations in self.plays[:_SAMPLE])
        greedy = sum(choice.action in choice.best for episode in episodes for choice in episode)
        return greedy / iterations if moves and sum(moves) >= _MOSTLY * len(moves) else 0.0
