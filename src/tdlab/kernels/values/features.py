"""From what the agent sees to its state, and from a state to its features.

Q(s, a) = Σᵢ xᵢ(s)·w(i, a) over the active features i, each of which has a row of weights. A table has one
feature for each state. Tiles, the suffixes of a history and rows of a matrix are several at once.
"""

from typing import TYPE_CHECKING, Any

from tdlab.jit.compiler import inline
from tdlab.jit.pointers import Pointer
from tdlab.kernels.run_state import KernelSpec
from tdlab.kernels.values.tile_coding import find_tiles

if TYPE_CHECKING:
    from tdlab.kernels.values.table import Table

LARGEST_FEATURE = 1e30


@inline
def remember(q: "Table", observation: int, starting: bool) -> int:
    """The state that `observation` leads to: itself, or with memory the history that now ends in it."""
    run, buffers = q.run, q.buffers
    if not q.spec.remembers:
        return observation
    if q.spec.bits and not starting:
        observation += run.action // (q.spec.actions >> q.spec.bits) * buffers.observations
    elif q.spec.bits and observation == buffers.observations:  # nothing is seen yet
        observation <<= q.spec.bits
    history = buffers.states if starting else run.state
    symbol = observation if starting else observation + (run.action + 1) * run.action_stride
    return int(buffers.history_successors[buffers.history_offsets[history] + symbol])


@inline
def encode_point(q: "Table", observation: Pointer, starting: bool) -> int:
    """List the features of a continuous observation. Its state is the time at which it was made."""
    state: int = q.run.steps if starting else q.run.steps + 1
    if q.spec.weighted:
        for dimension in range(q.buffers.tiling.n_dimensions):
            kept_point(q)[dimension] = observation[dimension]
    else:
        find_tiles(
            q.buffers.tiling, q.spec.features, observation, q.buffers.feature_rows + listed_at(q, state)
        )
    return state


@inline
def weigh_point(agent: Any, q: "Table", state: int) -> None:
    """The rest of `encode_point` where features are weighted. They may come from the agent's own code."""
    if q.spec.weighted and q.spec.continuous:
        agent.find_features(kept_point(q), q.buffers.feature_values + listed_at(q, state))


@inline
def kept_point(q: "Table") -> Pointer:
    return q.buffers.points + int(q.run.number) * q.buffers.tiling.n_dimensions


@inline
def listed_at(q: "Table", state: int) -> int:
    ring = q.buffers.ring
    slot: int = q.run.number * ring + (state & (ring - 1)) if q.spec.continuous else state
    return slot * q.spec.features


@inline
def n_active(spec: KernelSpec) -> int:
    return spec.features if spec.features else 1


@inline
def feature_row(q: "Table", state: int, feature: int) -> int:
    return listed_row(q, state, listed_at(q, state), feature)


@inline
def listed_row(q: "Table", state: int, listed: int, feature: int) -> int:
    if q.spec.weighted and q.spec.continuous:  # all are active
        return feature
    row: int = q.buffers.feature_rows[listed + feature] if q.spec.features else state
    return row


@inline
def feature_value(q: "Table", state: int, feature: int) -> float:
    value: float = q.buffers.feature_values[listed_at(q, state) + feature] if q.spec.weighted else 1.0
    return value


@inline
def shared_step_size(spec: KernelSpec, alpha: float) -> float:
    """Features that are all 1 share α, so that Q itself moves by α·δ."""
    return alpha if spec.weighted else alpha / n_active(spec)
