"""A batch's state as named arrays, and back. What comes back is checked, since the kernels check nothing."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tdlab.agents.features.tabular import Rows
from tdlab.agents.setting_checks import LARGEST_ALPHA
from tdlab.errors import InputError
from tdlab.kernels import run_state
from tdlab.kernels.values.traces import RESTART_ABOVE, RESTART_BELOW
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
    "cumulative_delta",
    "scale",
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
    arrays |= {f"own.{name}": array for name, array in batch.method.named().items()}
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
    if isinstance(batch.layout.rows, Rows) and batch.spec.remembers:
        _pad_successors(batch, batch.layout.rows)

    records = batch.records
    if batch.budget.steps:
        records["bin"] = np.searchsorted(batch.budget.bin_ends, records["steps"], "right")
    if batch.spec.trace:
        for table, live, record in zip(batch.table, batch.live, records, strict=True):
            row, action = np.nonzero(table[:, run_state.TRACE].view(np.int64))
            record["live_count"] = len(row)
            live[: len(row)] = row * table[0].size + action


def from_format_1(batch: Batch, saved: Arrays) -> Arrays:
    """There, each run had the state of all the built-in methods, and a continuous state was a slot."""
    steps, n = saved["run.steps"], batch.longest_n
    renamed = {
        "run.cumulative_delta": saved["run.credit"],
        "own.old_value": saved["run.old_value"] * (saved["run.in_episode"] != 0),
        "own.updates_second": saved["run.updated_table"] // 2,
        "own.next_place": (saved["run.oldest"] + saved["run.waiting"]) % n,
        "own.n_waiting": saved["run.waiting"],
        "own.last_bootstrap": saved["run.bootstrap"],
        **{f"own.waiting_{name}s": saved[f"recent.{name}"] for name in ("state", "action", "reward")},
        "own.waiting_alphas": saved["recent.alpha"] * max(batch.spec.features, 1),
        "active": np.zeros_like(batch.active),
    }
    if batch.spec.continuous:
        runs, times = np.arange(len(steps))[:, None], steps[:, None] - np.arange(n + 1)
        renamed["active"][runs, times % batch.ring] = saved["active"][runs, times % (n + 1)]
        ages = (np.arange(saved["recent.state"].shape[1]) - saved["run.oldest"][:, None]) % n
        renamed["own.waiting_states"] = ((steps - saved["run.waiting"])[:, None] + ages).clip(0)
        renamed["run.state"] = steps
    return saved | renamed


def _check_ranges(batch: Batch) -> None:
    records, spec, arrays = batch.records, batch.spec, state_arrays(batch)
    rows, problem = batch.layout.rows, batch.problem
    last_state = run_state.NEVER if spec.continuous else len(rows) - 1
    limits: dict[str, tuple[Any, Any]] = {
        "run.state": (0, last_state),
        "run.action": (0, spec.actions - 1),
        "active": (-_LARGE, _LARGE) if spec.weighted else (0, len(rows) - 1),
        "run.hidden_state": (0, problem.n_states - 1 if isinstance(problem, Model) else 0),
        "run.steps": (0, batch.budget.steps or run_state.NEVER),
        "run.episodes": (0, run_state.NEVER),
        "run.episode_began": (0, records["steps"]),
        "run.decay_so_far": (RESTART_BELOW, RESTART_ABOVE),
        "run.alpha": (0, LARGEST_ALPHA),
        "run.exploration": (0, _LARGE),
    }
    unchecked = {"simulation"}
    for name, state in batch.agents[0].source().outline.state:
        if state.below is not None:
            last = last_state if state.below == "states" else batch.method.size(state.below) - 1
            limits[f"own.{name}"] = 0, last
        elif spec.checked:
            unchecked.add(f"own.{name}")
    for name, array in arrays.items():
        low, high = limits.get(name, (-_LARGE, _LARGE))
        if name not in unchecked and not ((array >= low) & (array <= high)).all():
            raise InputError(f"its {name} is out of range")
    if (batch.table[:, :, run_state.VISITS] < 0).any():
        raise InputError("its visit counts are out of range")
    if spec.trace and (np.abs(batch.table[:, :, run_state.TRACE]) > _LARGEST_TRACE).any():
        raise InputError("its traces are out of range")


def _pad_successors(batch: Batch, rows: Rows) -> None:
    """A damaged file can hold a history that cannot occur. Looking up its successor must stay in bounds."""
    largest_symbol = rows.symbol(rows.empty, len(rows.actions) - 1)
    missing = int(batch.layout.offsets.max()) + largest_symbol + 1 - len(batch.layout.successors)
    if missing > 0:
        batch.layout = batch.layout._replace(successors=np.pad(batch.layout.successors, (0, missing)))
