"""One run of a batch, stepped from Python in the user's own terms."""

import struct
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tdlab.agents.action_masks import as_mask
from tdlab.agents.features.tile_coder import TileCoder
from tdlab.errors import InputError
from tdlab.jit.pointers import Pointer
from tdlab.kernels.acting import DRAW
from tdlab.kernels.events import feed
from tdlab.kernels.state import EVENT, GOES_ON, TERMINATES, TRUNCATES
from tdlab.learning.engine.batch import Batch
from tdlab.problems.build_model import LARGEST_REWARD
from tdlab.problems.live_environment import Live

_write_event = struct.Struct("qqqd").pack_into  # several times quicker than setting a record's fields


def event_kind(terminated: Any, truncated: Any) -> int:
    """Termination wins when both hold."""
    return TERMINATES if terminated else TRUNCATES if truncated else GOES_ON


class Stepper:
    """Checks what comes from outside, and hands it to the compiled step."""

    def __init__(self, batch: Batch, index: int) -> None:
        self.batch, self.index = batch, index
        rows = batch.layout.rows
        self._rows = None if isinstance(rows, TileCoder) else rows
        self._is_live = isinstance(batch.problem, Live)
        self._numbers: dict[Any, int] = {}
        self._point = np.zeros(len(rows.low) if isinstance(rows, TileCoder) else 0)
        self._mask = np.ones(len(rows.actions), np.bool_)
        self._event_bytes = bytearray(EVENT.itemsize)
        self.event = np.frombuffer(self._event_bytes, EVENT)
        run, store = Pointer(batch.records[index : index + 1]), batch.store()
        rest = (
            run,
            store,
            Pointer(self.event),
            1,
            Pointer(self._point),
            Pointer(self._mask),
            Pointer(batch.offered[index]),
        )
        self._unmasked = batch.variant, *rest
        self._masked = batch.variant._replace(masked=True), *rest
        self._feed = feed.bind(*self._unmasked)

    def __reduce__(self) -> tuple[Any, ...]:
        return Stepper, (self.batch, self.index)

    def send(self, kind: int, observation: Any, reward: Any, legal: Any = None, dictated: int = DRAW) -> int:
        """Take one event. Returns the number of the next action, or ENDED or DIVERGED."""
        try:
            if not -LARGEST_REWARD <= (value := float(reward)) <= LARGEST_REWARD:
                raise ValueError
        except (TypeError, ValueError):
            raise InputError(f"the reward is {reward!r}; give a finite number.") from None
        arguments, number = self._unmasked, 0
        if kind != TERMINATES:
            number = self.number_of(observation)
            if legal is not None:
                self._mask[:] = as_mask(legal, self.batch.layout.rows.actions, self._is_live)
                arguments = self._masked
        _write_event(self._event_bytes, 0, kind, number, dictated, value)
        return self._feed(*arguments)

    def send_all(self, events: NDArray[Any]) -> int:
        """Take many checked events of type EVENT."""
        variant, run, store, _, _, *buffers = self._unmasked
        return self._feed(variant, run, store, Pointer(events), len(events), *buffers)

    def number_of(self, observation: Any) -> int:
        """The observation's number. A continuous one has none, and is put where the kernel will look."""
        if self._rows is None:
            try:
                point = np.asarray(observation).ravel()
                if len(point) != len(self._point) or not abs(sum(point.tolist())) < np.inf:
                    raise ValueError
            except (TypeError, ValueError):
                raise InputError(
                    f"the observation is {observation!r}; give {len(self._point)} finite numbers."
                ) from None
            self._point[:] = point
            return 0
        try:
            return self._numbers[observation]
        except KeyError:
            number = self._numbers[observation] = self._rows.number_of_observation(observation)
            return number
        except TypeError:  # an array or a dict
            return self._rows.number_of_observation(observation)
