"""A problem that can only be stepped: a Gymnasium environment without a true table."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any

from tdlab.errors import InputError
from tdlab.problems.model import DEFAULT_MAX_STEPS
from tdlab.support.labels import Labels

DEFAULT_GAMMA = 0.99


@dataclass(frozen=True)
class Box:
    """Continuous observations, flattened. A bound may be infinite."""

    low: tuple[float, ...]
    high: tuple[float, ...]


@dataclass(frozen=True, eq=False, kw_only=True)
class Sampled:
    """What every problem without a model has. It can be learned and rolled out, but not solved."""

    name: str
    gamma: float
    observations: Labels | Box
    actions: Labels
    """Each action as the environment takes it."""
    time_limit: int | None = None
    notes: tuple[str, ...] = ()
    """Sentences for the report, such as why no table was used."""
    simulation_size: int = 0
    """How many floats a run keeps for a compiled simulator."""
    identity: Mapping[str, str] = field(default_factory=dict)
    """A digest of each part of what made it: see `problems.identity`."""
    training_seed: int | None = None
    """Set while scoring, so that each run meets the environment that was made for it in that training."""

    @property
    def n_actions(self) -> int:
        return len(self.actions)

    @property
    def n_observations(self) -> int | None:
        """None where observations are continuous."""
        return None if isinstance(self.observations, Box) else len(self.observations)

    @property
    def n_states(self) -> int | None:
        """As far as can be known from outside, the observations are the states."""
        return self.n_observations

    @property
    def max_steps(self) -> int:
        return self.time_limit or DEFAULT_MAX_STEPS

    def describe(self) -> str:
        seen = "continuous" if self.n_observations is None else f"{self.n_observations:,}"
        return f"{seen} observations, {self.n_actions:,} actions, γ = {self.gamma:g}"

    def fully_observed(self) -> "Sampled":
        return self

    def open(self, seed: int, run: int, reset_seed: int) -> AbstractContextManager[Any]:
        """The environment of one run, with Gymnasium's `reset` and `step`. `info` has any mask to keep to."""
        raise self.lacks_code()

    def lacks_code(self) -> InputError:
        """For a problem that is only this description, and so cannot be stepped."""
        return InputError(f"a saved file does not hold the code of {self.name}; give the problem again.")


@dataclass(frozen=True, eq=False, kw_only=True)
class Live(Sampled):
    """An environment with Gymnasium's `reset` and `step`."""

    make: Callable[[], Any]
    """Gives the environment for one run. It pickles where the source allows, so that workers can call it."""
    shared: bool = False
    """Whether `make` returns the user's one object each time. Then runs take turns, and nothing closes it."""
    forks: bool = False
    """Whether its runs leave no trace outside themselves, so that other processes can take some."""
    action_mask: bool = True
    """Whether to keep to `info["action_mask"]` or `action_masks()`, where the environment has one."""
    observe: Callable[..., Any] | None = None
    """Gives the label of the row for what the environment observes, where that is not the label itself."""
    kept: dict[tuple[int, int], Any] | None = None
    """The environment of each (seed, run), where `make` could not give the same one again."""

    def open(self, seed: int, run: int, reset_seed: int) -> AbstractContextManager[Any]:
        from tdlab.problems.live_stepping import opened

        return opened(self, seed, run, reset_seed)
