"""What a log shows of one policy: its own, a candidate, or an improved one."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from tdlab.agents.features.tabular import Rows
from tdlab.agents.policies.export import label_column
from tdlab.agents.policies.tabular_policy import Policy
from tdlab.errors import check_seed
from tdlab.learning.offline import spibb
from tdlab.learning.offline.log_data import LogData
from tdlab.learning.offline.uncertainty import Interval
from tdlab.support.arrays import Bools, Floats, Ints

if TYPE_CHECKING:
    from tdlab.views.render.document import Report


@dataclass(frozen=True, eq=False, repr=False)
class LogEstimate:
    """Tables are (rows, actions), with NaN where there is no data. Intervals are (low, high) at 95%."""

    _data: LogData
    subject: str
    """Whose value this is: "log", "candidate" or "improved"."""
    value: float
    """At the states in which the log's episodes begin, unless `start` was given."""
    interval: Interval
    probabilities: Floats
    v: Floats
    q: Floats
    log_notes: tuple[str, ...]
    gain: float = 0.0
    """The value less that of the log's own policy."""
    gain_interval: Interval = (0.0, 0.0)
    beyond: tuple[tuple[int, int, float], ...] = ()
    """Where a candidate goes beyond the data: row, action, and the width that it adds, most first."""
    cross_check: tuple[float, Interval] | None = None
    """The doubly robust estimate and its interval, if the log has propensities."""
    own_notes: tuple[str, ...] = ()

    def __repr__(self) -> str:
        from tdlab.views.reports.log_report import headline

        return "\n".join([headline(self), *self.notes])

    def _repr_html_(self) -> str:
        return self.report()._repr_html_()

    @property
    def name(self) -> str:
        return self._data.log.name

    @property
    def gamma(self) -> float:
        return self._data.model.gamma

    @property
    def rows(self) -> Rows:
        return self._data.rows

    @property
    def visits(self) -> Ints:
        return self._data.model.visits

    @property
    def scarce(self) -> Bools:
        """The pairs with too little data, those never tried included."""
        return (self.visits < self._data.enough) & self.visits.any(axis=1, keepdims=True)

    @property
    def reward_per_step(self) -> float:
        """The log's mean reward. NaN for any other policy."""
        return float(self._data.log.steps.reward.mean()) if self.subject == "log" else math.nan

    @property
    def bins(self) -> dict[str, list[float]]:
        """The edges at which each continuous column was cut."""
        return self._data.log.bins

    @property
    def costs(self) -> bool:
        """Whether the log gives costs, whose negatives the values are."""
        return self._data.log.costs

    @property
    def notes(self) -> tuple[str, ...]:
        return *self.own_notes, *self.log_notes

    def policy(self) -> Policy:
        """The policy that was valued. The log's own takes each action as often as the log did."""
        drawn = np.full(len(self.rows), -1)  # its likeliest action alone is not what was valued
        return Policy(self.rows, self.probabilities, self.q, self.visits, drawn)

    def improve(self, seed: int = 0) -> "LogEstimate":
        """A policy that keeps to the log's where data is scarce, and elsewhere takes the best action.

        Two thirds of the log, drawn by `seed`, choose it. The other third gives its value and its gain.
        """
        data = self._data
        found = spibb.improve(data, check_seed(seed))
        held_out, acted = found.held_out.visits, self.visits.any(axis=1)
        note = (
            f"The policy departs from the log's in {found.changed.sum():,} of {acted.sum():,} states. "
            f"It was valued on {held_out.sum():,} steps that had no part in choosing it."
        )
        gain, gain_interval = found.uncertainty.gain
        return LogEstimate(
            data,
            "improved",
            found.fit.value,
            found.uncertainty.interval,
            found.probabilities,
            np.where(held_out.any(axis=1), found.fit.v, np.nan),
            found.q,
            self.log_notes,
            gain,
            gain_interval,
            own_notes=(note,),
        )

    def table(self) -> pd.DataFrame:
        """A row for each pair: its visits, whether they are too few, its probability, and Q."""
        row, action = np.nonzero(self.scarce | (self.visits > 0))
        columns = {
            "visits": self.visits,
            "scarce": self.scarce,
            "probability": self.probabilities,
            "q": self.q,
        }
        return pd.DataFrame(
            {
                "state": label_column(self._data.state_labels, row),
                "action": label_column(self.rows.actions, action),
                **{title: values[row, action] for title, values in columns.items()},
            }
        )

    def report(self) -> "Report":
        """What `tdlab learn-from-log` prints."""
        from tdlab.views.reports.log_report import log_report

        return log_report(self)
