"""What makes an environment, and whether it makes the same one each time."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

from tdlab.errors import call, check_seed
from tdlab.problems.identity import differences, environment_parts, identity_of
from tdlab.problems.live_stepping import draw_environment, unwrapped


class Copies:
    """The environments made to look at a source. Each is made under a fixed seed, so a load is repeatable."""

    def __init__(self, name: str, make: Callable[[], Any], env_seed: int | None = None) -> None:
        self.make, self._name, self._made = make, name, list[Any]()
        self._env_seed = None if env_seed is None else check_seed(env_seed)
        self.first, self.drawn = self._draw(self._env_seed or 0)
        self._factory: Any = None
        self._varying: list[str] = []
        self.shared = self.is_stateful = self._draws = False

    @classmethod
    def of_object(cls, env: Any) -> "Copies":
        copies = cls(type(env).__name__, partial(_itself, env))
        copies.shared = True
        return copies

    def compare(self, factory: Any = None) -> "Copies":
        """Find out how copies differ. A `factory` may give one object, a random one or the next of a list."""
        self._factory, seed = factory, self._env_seed or 0
        if factory:
            twin, _ = self._draw(seed)
            self.shared = unwrapped(twin) is unwrapped(self.first)
            first, second = (identity_of(environment_parts(env, True)) for env in (self.first, twin))
            self._varying = differences(first, second)
            # A class's copies differ in such things as a serial number, unless their tables do.
            tables = any(name.endswith((".P", ".initial_state_distrib")) for name in self._varying)
            self.is_stateful = bool(self._varying) and (tables or not inspect.isclass(factory))
        # A maker that seeds a generator itself leaves it the same under any seed of ours.
        self._draws = bool(self.drawn) and not self.shared and self.drawn != self._draw(seed ^ 1)[1]
        if self._env_seed is not None:
            self.pin(self._env_seed)
        return self

    @property
    def is_factory(self) -> bool:
        return self._factory is not None

    @property
    def is_random(self) -> bool:
        return self._draws and self._env_seed is None

    @property
    def vary(self) -> bool:
        return self.is_random or self.is_stateful

    def pin(self, env_seed: int) -> None:
        """Make every copy the draw that `first` is."""
        self._env_seed, self.make = env_seed, partial(_pinned, self.make, env_seed)

    def identity(self) -> dict[str, str]:
        parts = environment_parts(self.first, unplayed=self.is_factory and not self.shared)
        if self.is_random and not inspect.isclass(self._factory):
            parts["factory"] = self._factory
        return identity_of({name: part for name, part in parts.items() if name not in self._varying})

    def notes(self) -> tuple[str, ...]:
        if self.is_stateful:
            return ("Each call gives another environment. A run keeps its own, and no seed repeats it.",)
        if self.is_random:
            return (
                "The environment is made at random. Each run has its own draw, in training and in scoring, "
                "and evaluate takes that of run 0 for its seed; env_seed=0 gives one draw to all.",
            )
        if not self._draws:
            return ()
        cells = getattr(unwrapped(self.first), "desc", None)
        shown = "" if cells is None else f", the map {'/'.join(row.tobytes().decode() for row in cells)}"
        return (
            f"The environment is made at random. This is the draw of env_seed={self._env_seed}{shown}; "
            "another env_seed gives another.",
        )

    def close(self) -> None:
        for env in () if self.shared else self._made:
            getattr(env, "close", lambda: None)()

    def _draw(self, seed: int) -> tuple[Any, dict[str, Any]]:
        env, drawn = call(self._name, partial(draw_environment, self.make, seed))
        self._made.append(env)
        # Gymnasium's own generators are seeded again before play, so making them draws nothing that lasts.
        owners = unwrapped(env), getattr(env, "action_space", None), getattr(env, "observation_space", None)
        if len(drawn["entropy"]) <= sum(getattr(owner, "_np_random", None) is not None for owner in owners):
            del drawn["entropy"]
        return env, drawn


def _itself(env: Any) -> Any:
    return env


def _pinned(make: Callable[[], Any], env_seed: int) -> Any:
    return draw_environment(make, env_seed)[0]
