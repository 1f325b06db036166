"""A shard as bytes that run it when they are unpickled, in a process that has this very tdlab.

The task is then `pickle.loads`, which a scheduler or a worker can take without tdlab, so that what is
missing comes back as the task's own error.
"""

import functools
import hashlib
import pickle
import sys
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

from tdlab.errors import InputError
from tdlab.experiments.run_shard import Measured, measure_shard
from tdlab.experiments.shards import Conditions, Shard
from tdlab.formats.python_objects import USER_MODULE
from tdlab.problems.live_environment import Live

SAME_TDLAB = "install the same tdlab, and all that your problem imports, on every worker"


class _Call(NamedTuple):
    function: Any
    arguments: tuple[Any, ...]

    def __reduce__(self) -> tuple[Any, ...]:
        return self.function, self.arguments


def pack(value: Any, what: str) -> bytes:
    """By value, so that an environment or a method defined in a script or a notebook reaches the workers."""
    import cloudpickle

    for module in [module for name, module in sys.modules.copy().items() if name.startswith(USER_MODULE)]:
        cloudpickle.register_pickle_by_value(module)
    try:
        packed: bytes = cloudpickle.dumps(value)
    except (pickle.PicklingError, TypeError, ValueError, AttributeError) as error:
        raise InputError(
            f"{what} cannot be sent to other processes ({error}); give a function that makes the "
            "environment, or leave out the executor."
        ) from error
    return packed


def task(conditions: bytes, shard: Shard, first_run: int) -> bytes:
    return pickle.dumps(_Call(_measure, (_build(), conditions, pack(shard, "the agent"), first_run)))


@functools.cache
def _build() -> str:
    """Clones at different commits share a version number, so the sources count too."""
    files = sorted(Path(__file__).parents[1].rglob("*.py"), key=Path.as_posix)
    sources = hashlib.sha256("".join(file.read_text("utf-8") for file in files).encode()).hexdigest()
    return f"tdlab {version('tdlab')} (sources {sources[:8]}) on {sys.implementation.cache_tag}"


def _measure(build: str, packed: bytes, shard: bytes, first_run: int) -> Measured:
    if build != _build():
        raise InputError(f"a worker has {_build()}, and this process has {build}; {SAME_TDLAB}.")
    conditions = _unpacked(packed)
    if isinstance(conditions.problem, Live) and conditions.problem.shared:
        conditions = pickle.loads(packed)  # a worker may have several threads
    return measure_shard(conditions, pickle.loads(shard), first_run)


@functools.lru_cache(maxsize=1)
def _unpacked(packed: bytes) -> Conditions:
    """Kept from shard to shard, and with it all that is remembered about a model."""
    conditions: Conditions = pickle.loads(packed)
    return conditions
