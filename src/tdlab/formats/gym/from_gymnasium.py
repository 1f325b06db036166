"""Problems from Gymnasium environments: the table where it is the truth, otherwise the environment."""

import importlib
import re
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from typing import Any

import gymnasium
from gymnasium.envs import registration
from gymnasium.envs.classic_control import AcrobotEnv, CartPoleEnv, MountainCarEnv
from gymnasium.envs.toy_text import BlackjackEnv, TaxiEnv

from tdlab.errors import InputError, call, check_flag, failure, suggestion
from tdlab.formats.gym.copies import Copies
from tdlab.formats.gym.observed import observed
from tdlab.formats.gym.spaces import action_labels, labels_of
from tdlab.formats.gym.to_gymnasium import ModelEnv
from tdlab.formats.gym.transition_table import (
    behaves_as,
    meddling_wrapper,
    published_model,
    runs_known_code,
    why_not_the_table,
)
from tdlab.formats.gym.verify_blackjack import blackjack_model
from tdlab.formats.gym.verify_table import PROBE_STEPS, disagreement
from tdlab.jit.user_digest import shares_state
from tdlab.problems import Problem
from tdlab.problems.builtin.registry import BUILT_IN
from tdlab.problems.live_environment import DEFAULT_GAMMA, Box, Live
from tdlab.problems.live_stepping import layers, mask_method, unwrapped
from tdlab.problems.model import Model
from tdlab.problems.option_checks import check_options
from tdlab.support.labels import Labels

_REWRITTEN = (BlackjackEnv, CartPoleEnv, MountainCarEnv, AcrobotEnv)
_MAKE_OPTIONS = ("max_episode_steps", "disable_env_checker")


def registered_maker(env_id: str, options: dict[str, Any]) -> Callable[[], Any]:
    """A function that makes the environment with this id. It holds the registration, for other processes."""
    spec = _find_spec(env_id)
    creator: Any = spec.entry_point
    if isinstance(creator, str):
        creator = call(f"importing {spec.id}", partial(registration.load_env_creator, creator))
    check_options(spec.id, creator, {key: options[key] for key in options if key not in _MAKE_OPTIONS})
    # The learning loop checks what an environment returns, so the checker would only cost time.
    return partial(gymnasium.make, spec, **{"disable_env_checker": True, **options})


def from_environment(
    copies: Copies,
    *,
    live: bool = False,
    trust_table: bool = False,
    action_mask: bool | None = None,
    observe: Any = None,
    observations: Any = None,
) -> Problem:
    """The table of the environment where that is the truth, and otherwise the environment itself."""
    live, trust_table = check_flag("live", live), check_flag("trust_table", trust_table)
    env = copies.first
    bare = unwrapped(env)
    with closing(copies):
        problem = _live_problem(env, copies.make, copies.shared, action_mask, observe is not None)
        reason = why_not_the_table(env, problem, trust_table)
        if copies.is_random and not copies.is_factory and reason is None:
            copies.pin(0)  # an id has one table, and is the same problem when stepped live
        elif copies.vary:
            reason = reason or "its table differs from one copy to the next"
        reason = "live=True asks for that" if live else reason
        notes = (*copies.notes(), *problem.notes)
        if reason is None and observations is None:
            model = published_model(bare, problem)
            return replace(model, notes=(*model.notes, _vouch(env, bare, model, problem), *notes))
        problem = replace(problem, identity=copies.identity())
        if not (live or copies.vary or observe is not None) and isinstance(bare, _REWRITTEN):
            if isinstance(own := _rewritten(env, problem), Problem):
                return own
            reason = own
        code = copies.make, observe, *map(type, layers(env))
        problem = replace(
            problem,
            make=copies.make,
            forks=not (copies.shared or copies.is_stateful or shares_state(*code)),
            kept={} if copies.is_stateful else None,
            notes=(
                f"The environment is stepped live: {reason or 'observations= asks for that'}.",
                *notes,
            ),
        )
    return problem if observe is None else observed(problem, observe, observations)


def _live_problem(
    env: Any, make: Callable[[], Any], shared: bool, action_mask: bool | None, is_observed: bool
) -> Live:
    *wrappers, bare = layers(env)
    name = _name(bare)
    if isinstance(env, gymnasium.vector.VectorEnv):
        raise InputError(f"{name} is a vector of environments; give a single one, and use `runs` for many.")
    for part in ("observation_space", "action_space")[is_observed:]:
        if getattr(env, part, None) is None:
            plain = "" if isinstance(env, gymnasium.Env) else ", or give load both observations= and actions="
            raise InputError(f"{name} has no {part}; set it in __init__, as in Discrete(4){plain}.")
    observations: Labels | Box = Box((), ())  # where `observe` stands in for a space that cannot be listed
    try:
        actions = action_labels(env.action_space)
        with suppress(*[InputError] * is_observed):
            observations = labels_of(getattr(env, "observation_space", None))
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    # The spec shows only the outermost limit, and none at all for an environment that was not registered.
    limits = [
        layer._max_episode_steps for layer in wrappers if isinstance(layer, gymnasium.wrappers.TimeLimit)
    ]
    if isinstance(bare, ModelEnv) and bare.model.time_limit:
        limits.append(bare.model.time_limit)
    advisory = action_mask is None and isinstance(bare, TaxiEnv)
    return Live(
        name=name,
        gamma=bare.model.gamma if isinstance(bare, ModelEnv) else DEFAULT_GAMMA,
        observations=observations,
        actions=actions,
        time_limit=min(limits, default=None),
        notes=("Taxi's action mask is only advice; action_mask=True keeps to it.",) if advisory else (),
        make=make,
        shared=shared,
        action_mask=not advisory if action_mask is None else check_flag("action_mask", action_mask),
    )


def _rewritten(env: Any, problem: Live) -> Problem | str:
    """tdlab's own form of an environment that publishes no table, or the reason to step it instead."""
    bare = unwrapped(env)
    known = next(kind for kind in _REWRITTEN if isinstance(bare, kind))
    if wrapper := meddling_wrapper(env):
        return f"the wrapper {wrapper} can change what it does"
    if not behaves_as(bare, (known,)) or mask_method(env):
        return "it has a step, reset or action_masks of its own"
    if bare.render_mode == "human":
        return "it is to be watched"
    own: Problem | None
    if known is BlackjackEnv:
        own = blackjack_model(bare, problem)
    else:
        from tdlab.formats.gym.classic_control import compiled_form

        own = compiled_form(bare, known, problem)
    return own or "it is set to differ from the usual one, which tdlab has compiled"


def _vouch(env: Any, bare: Any, model: Model, problem: Live) -> str:
    """Say why the table can be believed, after testing one that rests on the user's word."""
    if runs_known_code(bare):
        return "The environment's own table is used: nothing wraps or overrides it in a way that matters."
    try:
        with replace(problem, make=lambda: env, shared=True).open(0, 0, 0) as stepping:
            fault = disagreement(stepping, model)
    except Exception as error:
        raise failure(f"{model.name}, in random play,", error) from error
    if fault:
        raise InputError(f"{model.name} disagrees with its table: {fault}; mend P, or leave out trust_table.")
    return f"The environment's own table is used on trust; {PROBE_STEPS:,} random steps agreed with it."


def _name(bare: Any) -> str:
    if isinstance(bare, ModelEnv):
        return bare.model.name
    return str(getattr(getattr(bare, "spec", None), "id", type(bare).__name__))


def _find_spec(env_id: str) -> registration.EnvSpec:
    module, _, wanted = env_id.rpartition(":")
    if module:
        call(f"importing {module} for {wanted}", partial(importlib.import_module, module))
    if wanted in gymnasium.registry:
        return gymnasium.registry[wanted]
    unversioned = re.sub(r"-v\d+$", "", wanted)
    versions = [spec for spec in gymnasium.registry.values() if re.sub(r"-v\d+$", "", spec.id) == unversioned]
    if not versions:
        raise InputError(
            f"there is no problem {env_id!r}{suggestion(wanted, [*BUILT_IN, *gymnasium.registry])}; give a "
            f"built-in ({', '.join(BUILT_IN)}), a Gymnasium id, a file, or file.py:Name."
        )
    latest = max(versions, key=lambda spec: spec.version or 0)
    if wanted != unversioned:
        raise InputError(f"Gymnasium {gymnasium.__version__} does not have {wanted}; use {latest.id}.")
    return latest
