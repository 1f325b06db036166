"""Room for the settings and the state that a method has declared, for each run of a batch."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tdlab.agents.agent import Agent
from tdlab.agents.method_state import Array, Number, Size
from tdlab.errors import InputError, check_count
from tdlab.jit.pointers import Pointer
from tdlab.kernels.run_state import Method
from tdlab.support.arrays import CACHE_LINE, aligned_zeros, check_fits


class MethodBuffers:
    """`sizes` has the counts that a shape may name, apart from the agents' settings."""

    def __init__(self, agents: Sequence[Agent], runs_each: int, sizes: Mapping[str, int]) -> None:
        self._first, self._sizes = agents[0], sizes
        outline, runs = agents[0].source().outline, len(agents) * runs_each
        self._numbers = {name: state for name, state in outline.state if isinstance(state, Number)}
        self._arrays = {name: state for name, state in outline.state if isinstance(state, Array)}

        columns: dict[str, Any] = {
            name: np.array([_numeric(one, name) for one in agents]) for name in outline.settings
        }
        for name, declared in self._numbers.items():
            columns[name] = np.full(len(agents), declared.initial, int if declared.whole else float)
        columns = columns or {"unused": np.zeros(len(agents))}
        # Runs on different threads must not write to one cache line.
        size = -(-8 * len(columns) // CACHE_LINE) * CACHE_LINE if self._numbers else 8 * len(columns)
        formats, offsets = [column.dtype for column in columns.values()], list(range(0, 8 * len(columns), 8))
        kind = np.dtype(
            {"names": list(columns), "formats": formats, "offsets": offsets, "itemsize": size}, True
        )
        self.records: NDArray[Any] = aligned_zeros(runs * size // 8).view(kind)
        for name, column in columns.items():
            self.records[name] = np.repeat(column, runs_each)

        self.shapes = np.ones((runs, len(self._arrays), 4), np.int64)
        words, starts = {False: 0, True: 0}, []
        for number, state in enumerate(self._arrays.values()):
            shapes = [[self.size(size, agent) for size in state.shape] for agent in agents]
            starts.append(words[state.whole])
            words[state.whole] += max(map(math.prod, shapes))
            check_fits(f"the arrays of {runs:,} runs", 8 * runs * sum(words.values()), "use fewer or smaller")
            self.shapes[:, number, 1 : 1 + len(state.shape)] = np.repeat(shapes, runs_each, axis=0)
        line = CACHE_LINE // 8
        self.floats, ints = (aligned_zeros(runs, -(-words[whole] // line) * line) for whole in (False, True))
        self.ints = ints.view(np.int64)
        for number, (state, start) in enumerate(zip(self._arrays.values(), starts, strict=True)):
            memory = self.ints if state.whole else self.floats
            self.shapes[:, number, 0] = np.arange(runs) * memory.shape[1] + start
            if state.initial:
                memory[:, start : start + self.shapes[:, number, 1:].prod(axis=1).max()] = state.initial

    def size(self, size: Size, agent: Agent | None = None) -> int:
        if not isinstance(size, str):
            return size
        agent = agent or self._first
        if size in ("states", "transitions") and size not in self._sizes:
            raise InputError(
                f"{agent.title} keeps a table of {size}, and these observations are continuous; "
                "use another method, or make them discrete with observe=."
            )
        if size not in self._sizes and not hasattr(agent, size):
            raise InputError(
                f"{agent.title} declares a size {size!r}; give a count, the name of a setting, "
                f"or one of {', '.join(self._sizes)}."
            )
        return self._sizes[size] if size in self._sizes else check_count(size, getattr(agent, size), 0)

    def named(self) -> dict[str, NDArray[Any]]:
        """A view of each number and array, with the run first. The runs must be those of one agent."""
        views = {name: self.records[name] for name in self._numbers}
        for (name, state), (start, *shape) in zip(self._arrays.items(), self.shapes[0], strict=True):
            memory = (self.ints if state.whole else self.floats)[:, start : start + math.prod(shape)]
            views[name] = memory.reshape(len(memory), *shape[: len(state.shape)])
        return views

    def for_kernels(self, code: type) -> Method:
        records, shapes, floats, ints = map(Pointer, (self.records, self.shapes, self.floats, self.ints))
        return Method(code, records, shapes, floats, ints, len(self._arrays))


def _numeric(agent: Agent, name: str) -> Any:
    value = getattr(agent, name)
    return value if isinstance(value, int | float) else math.nan
