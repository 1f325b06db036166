"""Making and stepping a live environment: the one place that calls the user's `reset` and `step`."""

import inspect
import sys
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from tdlab.errors import InputError, call
from tdlab.jit.user_digest import generators_of
from tdlab.problems.seeding import seeded

if TYPE_CHECKING:
    from tdlab.problems.live_environment import Live

_NO_MASK: dict[str, Any] = {}
_SPACES = ("observation_space", "action_space")
_OLD_API = "That is the old Gym's form; update it, or wrap the environment in shimmy.GymV21CompatibilityV0."


def layers(env: Any) -> Iterator[Any]:
    """Each wrapper from the outside in, and last the bare environment."""
    wrapper: Any = getattr(sys.modules.get("gymnasium"), "Wrapper", ())  # importing it takes a while
    while isinstance(env, wrapper):
        yield env
        env = env.env
    yield env


def unwrapped(env: Any) -> Any:
    *_, bare = layers(env)
    return bare


def mask_method(env: Any) -> Callable[[], Any] | None:
    """Stable-Baselines' `action_masks`, of the outermost layer that has it."""
    return next(filter(callable, (getattr(layer, "action_masks", None) for layer in layers(env))), None)


def draw_environment(make: Callable[[], Any], *seed: int) -> tuple[Any, dict[str, Any]]:
    """The environment that `make` gives for this seed, and the generators that it drew from."""
    with seeded(seed, {f"make {n}": found for n, found in enumerate(generators_of(make))}) as drawn:
        return make(), drawn()


@contextmanager
def opened(problem: "Live", seed: int, run: int, reset_seed: int) -> Iterator["Stepping"]:
    """The environment of run `run` of a training with this `seed`, drawing all from `reset_seed`."""
    key = seed if problem.training_seed is None else problem.training_seed, run
    with ExitStack() as stack:
        env = problem.make() if problem.shared else (problem.kept or {}).get(key)
        if env is None:
            env = call(problem.name, lambda: draw_environment(problem.make, *key)[0])
        if problem.kept is not None:
            problem.kept[key] = env
        elif not problem.shared:
            stack.callback(getattr(env, "close", lambda: None))
        stack.enter_context(seeded([reset_seed], _own_generators(env, reset_seed)))
        yield Stepping(env, problem.action_mask, problem.observe)


class Stepping:
    """Checks the form of what an environment returns. Its `info` holds nothing but any mask to keep to."""

    def __init__(self, env: Any, masks: bool, observe: Callable[..., Any] | None = None) -> None:
        self._env, self._masks, self._observe = env, masks, observe
        self._mask_method = mask_method(env) if masks else None
        space = getattr(env, "action_space", None)
        binary = type(space).__name__ == "MultiBinary"
        self._sizes = np.full(space.shape, 2) if binary else getattr(space, "nvec", None)  # type: ignore[union-attr]

    def reset(self, seed: int | None) -> tuple[Any, dict[str, Any]]:
        try:
            result = self._env.reset(seed=seed)
        except (TypeError, ValueError):
            if (
                bare := unwrapped(self._env)
            ) is not self._env:  # a wrapper may have stumbled on what the environment returned
                Stepping(bare, False).reset(seed)
            if not {"seed", "kwargs"} & set(inspect.signature(bare.reset).parameters):
                raise InputError(f"reset must take `seed=None, options=None`. {_OLD_API}") from None
            raise
        if not (isinstance(result, tuple | list) and len(result) == 2 and _is_info(result[1])):
            raise InputError(f"reset must return (observation, info), not {result!r:.80}. {_OLD_API}")
        observation = self._observe(result[0]) if self._observe else result[0]
        return observation, self._legal(result[1]) if self._masks else _NO_MASK

    def step(self, action: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        result = None
        try:
            result = self._env.step(action)
            observation, reward, terminated, truncated, info = result
        except (TypeError, ValueError) as error:
            if result is None and "values to unpack (expected 5" not in str(error):
                raise
            raise InputError(
                f"step must return five values: observation, reward, terminated, truncated, info. {_OLD_API}"
            ) from error
        if self._observe:
            observation = self._observe(observation, terminated)
        masked = (info or self._mask_method) and self._masks and not terminated
        return observation, reward, terminated, truncated, self._legal(info) if masked else _NO_MASK

    def _legal(self, info: Any) -> dict[str, Any]:
        mask = info.get("action_mask") if info else None
        from_info = mask is not None
        if mask is None and self._mask_method:
            mask = self._mask_method()
        if mask is None:
            return _NO_MASK
        if self._sizes is not None and not isinstance(mask[0], np.ndarray if type(mask) is tuple else ()):
            flags = np.asarray(mask)
            if flags.shape == (self._sizes.sum(),):  # one mask for each part of the action, end to end
                if from_info and self._sizes.size > 1 and flags.size == self._sizes.prod():
                    raise InputError(
                        f"the {flags.size} flags of info['action_mask'] could be one for each action, or "
                        f"each part's in turn; give an array of shape {tuple(self._sizes.ravel().tolist())} "
                        "for the first, or a tuple with an array for each part."
                    )
                mask = tuple(np.split(flags != 0, self._sizes.cumsum()[:-1]))
            elif flags.shape == tuple(self._sizes.flat):
                mask = flags.ravel() != 0
        return {"action_mask": mask}


def _is_info(value: Any) -> bool:
    return value is None or isinstance(value, Mapping)


def _own_generators(env: Any, seed: int) -> dict[str, Any]:
    """Those in its attributes and in the globals that its code reads, by names that do not vary."""
    found: dict[int, tuple[str, Any]] = {}
    for depth, layer in enumerate(layers(env)):
        getattr(layer, "np_random", None)  # made on first use, which must not decide what is drawn
        attributes = {"class": type(layer), **dict(sorted(getattr(layer, "__dict__", {}).items()))}
        for name in _SPACES:
            if hasattr(space := getattr(layer, name, None), "seed"):
                space.seed(zlib.crc32(f"{seed} {name}".encode()))  # type: ignore[union-attr]
        for name, value in attributes.items():
            table = isinstance(value, dict | list) and len(value) > 100
            if name.lstrip("_") not in ("env", "spec", *_SPACES) and not table:
                for number, generator in enumerate(generators_of(value)):
                    found.setdefault(id(generator), (f"{depth} {name} {number}", generator))
    return dict(found.values())
