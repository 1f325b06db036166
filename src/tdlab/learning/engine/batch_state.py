"""A batch's state as named arrays, and back. What comes back is checked, since the kernels check nothing."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tdlab.agents.features.tabular import Rows
from tdlab.errors import InputError
from tdlab.kernels import state
from tdlab.kernels.traces import RESTART_BELOW
from tdlab.learning.engine.batch import Batch
from tdlab.problems.model import Model

Arrays = dict[str, NDArray[Any]]

_LARGE = 1e120
_LARGEST_TRACE = 1e30
_CHANGING_FIELDS = [
    "rng",
    "state",
    "action",
    "hidden_state",
    "steps",
    "episodes",
    "cut_episodes",
    "in_episode",
    "diverged",
    "decay_so_far",
    "credit",
    "old_value",
    "scale",
    "oldest",
    "waiting",
    "bootstrap",
    "updated_table",
    "discount",
    "episode_return",
    "discounted_return",
    "episode_began",
    "already_binned",
]


def state_arrays(batch: Batch) -> Arrays:
    """Views of all that training has changed. The rest of a batch follows from its settings."""
    arrays = {f"run.{name}": batch.records[name] for name in _CHANGING_FIELDS}
    arrays |= {f"run.{name}": batch.records[name]["now"] for name in ("alpha", "exploration")}
    arrays |= {f"recent.{name}": batch.recent[name] for name in state.RECENT_STEP.names or ()}
    return arrays | {
        name: getattr(batch, name) for name in ("table", "curves", "active", "simulation", "offered")
    }


def restore(batch: Batch, saved: Mapping[str, NDArray[Any]]) -> None:
    """Fill a new batch from the `state_arrays` of one with the same settings."""
    for name, array in state_arrays(batch).items():
        if name not in saved or saved[name].shape != array.shape or saved[name].dtype != array.dtype:
            raise InputError(f"its {name} does not fit its settings")
        array[...] = saved[name]
    _check_ranges(batch)
    if isinstance(batch.layout.rows, Rows) and batch.variant.remembers:
        _pad_successors(batch, batch.layout.rows)

    records = batch.records
    if batch.budget.steps:
        records["bin"] = np.searchsorted(batch.budget.bin_ends, records["steps"], "right")
    if batch.variant.trace:
        for table, live, record in zip(batch.table, batch.live, records, strict=True):
            row, action = np.nonzero(table[:, state.TRACE].view(np.int64))
            record["live_count"] = len(row)
            live[: len(row)] = row * table[0].size + action


def _check_ranges(batch: Batch) -> None:
    records, variant, arrays = batch.records, batch.variant, state_arrays(batch)
    rows, problem = batch.layout.rows, batch.problem
    last_state = batch.active.size - variant.tilings if variant.tilings else len(rows) - 1
    limits: dict[str, tuple[Any, Any]] = {
        "run.state": (0, last_state),
        "recent.state": (0, last_state),
        "run.action": (0, variant.actions - 1),
        "recent.action": (0, variant.actions - 1),
        "active": (0, len(rows) - 1),
        "run.hidden_state": (0, problem.n_states - 1 if isinstance(problem, Model) else 0),
        "run.steps": (0, batch.budget.steps or state.NEVER),
        "run.episodes": (0, state.NEVER),
        "run.episode_began": (0, records["steps"]),
        "run.oldest": (0, records["n"] - 1),
        "run.waiting": (0, records["n"] - 1),
        "run.decay_so_far": (RESTART_BELOW, 1),
        "run.alpha": (0, 1),
        "run.exploration": (0, _LARGE),
        "run.updated_table": (0, state.SECOND_VALUE if variant.double else 0),
    }
    for name, array in arrays.items():
        low, high = limits.get(name, (-_LARGE, _LARGE))
        if name != "simulation" and not ((array >= low) & (array <= high)).all():
            raise InputError(f"its {name} is out of range")
    if (records["updated_table"] == state.VISITS).any() or (batch.table[:, :, state.VISITS] < 0).any():
        raise InputError("its visit counts are out of range")
    if variant.trace and (np.abs(batch.table[:, :, state.TRACE]) > _LARGEST_TRACE).any():
        raise InputError("its traces are out of range")


def _pad_successors(batch: Batch, rows: Rows) -> None:
    """A damaged file can hold a history that cannot occur. Looking up its successor must stay in bounds."""
    largest_symbol = rows.symbol(rows.empty, len(rows.actions) - 1)
    missing = int(batch.layout.offsets.max()) + largest_symbol + 1 - len(batch.layout.successors)
    if missing > 0:
        batch.layout = batch.layout._replace(successors=np.pad(batch.layout.successors, (0, missing)))
