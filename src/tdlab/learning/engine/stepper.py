"""One run of a batch, stepped from Python in the user's own terms."""

import struct
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tdlab.agents.action_masks import as_mask
from tdlab.agents.features.coder import Coder
from tdlab.errors import InputError
from tdlab.jit.pointers import Boxed, Pointer
from tdlab.kernels.online_loop import fill, online_loop
from tdlab.kernels.run_state import DRAW, GOES_ON, TERMINATES, TRANSITION, TRUNCATES
from tdlab.learning.engine.batch import Batch
from tdlab.problems.build_model import LARGEST_REWARD
from tdlab.problems.live_environment import Live
from tdlab.support.arrays import Floats
from tdlab.support.labels import Numbering
from tdlab.support.paired_labels import without_bits

_write_transition = struct.Struct("qqqdq").pack_into  # several times quicker than setting a record's fields


def transition_kind(terminated: Any, truncated: Any) -> int:
    """Termination wins when both hold."""
    return TERMINATES if terminated else TRUNCATES if truncated else GOES_ON


class Stepper:
    """Checks what comes from outside, and hands it to the compiled step."""

    def __init__(self, batch: Batch, index: int) -> None:
        self.batch, self.index = batch, index
        rows = batch.layout.rows
        self._rows = None if isinstance(rows, Coder) else rows
        self._has_illegal_pairs = batch.spec.masked
        self._is_live = isinstance(batch.problem, Live)
        self._actions, self._observations = (
            without_bits(rows.actions),
            Numbering("observation", () if self._rows is None else without_bits(self._rows.observations)),
        )
        self._numbers: dict[Any, int] = {}
        self._point = np.zeros(len(rows.low) if isinstance(rows, Coder) else 0)
        self._mask = np.ones(len(rows.actions), np.bool_)
        self._mask_by_setting = self._mask.reshape(-1, len(self._actions))
        self._transition_bytes = bytearray(TRANSITION.itemsize)
        self.transition = np.frombuffer(self._transition_bytes, TRANSITION)
        self._run = Pointer(batch.records[index : index + 1]), *batch.for_kernels(masked=True)
        rest = *self._run, Pointer(self._point), Pointer(self._mask), Pointer(batch.offered[index])
        unmasked, masked = (Boxed((spec, *rest)) for spec in (batch.spec, batch.spec._replace(masked=True)))
        for box in (unmasked, masked) if batch.agents[0].compiled else ():
            fill(box, box.value)
        one = Pointer(self.transition), 1
        self._unmasked, self._masked = (unmasked, *one), (masked, *one)
        feed = online_loop(batch.spec)
        with batch.code.explaining_errors():
            self._feed = feed.bind(*self._unmasked) if batch.agents[0].compiled else feed.in_python

    @property
    def latest_masks(self) -> Floats:
        """What each state's last mask made illegal."""
        return self._run[1].legal.array

    def __reduce__(self) -> tuple[Any, ...]:
        return Stepper, (self.batch, self.index), self.latest_masks

    def __setstate__(self, latest_masks: Floats) -> None:
        self.latest_masks[:] = latest_masks

    def send(
        self, kind: int, observation: Any, reward: Any, legal: Any = None, forced_action: int = DRAW
    ) -> int:
        """Take one transition. Returns the number of the next action, or ENDED or DIVERGED."""
        try:
            if not -LARGEST_REWARD <= (value := float(reward)) <= LARGEST_REWARD:
                raise ValueError
        except (TypeError, ValueError):
            raise InputError(f"the reward is {reward!r}; give a finite number.") from None
        arguments, number = self._unmasked, 0
        if kind != TERMINATES:
            number = self.number_of(observation)
            if legal is not None:
                self._mask_by_setting[:] = as_mask(legal, self._actions, self._is_live)
                arguments = self._masked
            if self._has_illegal_pairs:
                self._keep_to_legal_pairs(observation, number, legal is not None)
                arguments = self._masked
        _write_transition(
            self._transition_bytes, 0, kind, number, forced_action, value, arguments is self._masked
        )
        try:
            return self._feed(*arguments)
        except Exception:
            with self.batch.code.explaining_errors():  # entering it at every step would be slow
                raise

    def allows(self, observation: Any, action: int) -> bool:
        """Whether a pair can ever be legal."""
        if self._rows is None or not self._has_illegal_pairs:
            return True
        return bool(self._rows.legal_on_seeing(self.number_of(observation))[action])

    def _keep_to_legal_pairs(self, observation: Any, number: int, masked: bool) -> None:
        assert self._rows is not None
        allowed = self._rows.legal_on_seeing(number)
        self._mask[:] = allowed & self._mask if masked else allowed
        if not self._mask.any():
            raise InputError(f"legal allows no action that is legal in {observation!r}; allow one.")

    def send_all(self, transitions: NDArray[Any]) -> int:
        """Take many checked transitions of type TRANSITION."""
        with self.batch.code.explaining_errors():
            return self._feed(self._unmasked[0], Pointer(transitions), len(transitions))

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
            number = self._numbers[observation] = self._observations(observation)
            return number
        except TypeError:  # an array or a dict
            return self._observations(observation)
