"""From anything that names or describes a problem to the problem."""

import inspect
import os
import sys
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from reprlib import repr as brief
from typing import Any

import numpy as np

from tdlab.errors import InputError, call, check_number
from tdlab.formats.gym.copies import Copies
from tdlab.formats.outcome_lists import from_dict, from_function
from tdlab.formats.python_objects import NameInFile
from tdlab.problems import Problem
from tdlab.problems.builtin.registry import BUILT_IN
from tdlab.problems.grids.text_maps import SYMBOLS, from_map
from tdlab.problems.model import Model
from tdlab.problems.option_checks import check_options, parameters_of

_Options = dict[str, Any]
_ENVIRONMENT_OPTIONS = ("live", "trust_table", "action_mask", "env_seed")
_FILE_KINDS = (".csv", ".tsv", ".xlsx", ".xlsm", ".parquet", ".pomdp", ".mdp", ".map", ".txt")
_COMPRESSED = (".gz", ".bz2", ".xz", ".zip")


def load(
    source: Any,
    gamma: float | None = None,
    *,
    observe: Any = None,
    steps_left: Any = None,
    **options: Any,
) -> Problem:
    """The problem that `source` names or describes.

    - A built-in's name, such as "cliff-walking".
    - A Gymnasium id, environment, class or factory. `live=True` steps it even if its table is true.
    - A plain class with `reset` and `step`, given `observations` and `actions` as for a `Simulator`.
    - A file: a table of outcomes (CSV, Excel or Parquet), a .pomdp or .mdp model, or a map.
      "file.py:Name" names an object.
    - A DataFrame or dict of outcomes, a (transitions, rewards) pair of arrays, a function from
      (state, action) to outcomes, or a map as text or a list of rows.
    - A problem, which passes through.

    `gamma` sets the discount. `observe` hides the state behind a sensor: "walls", a dict or a function.
    Where an environment is stepped live, it is a function from an observation to the table's row.
    `steps_left` ends each episode after so many steps, and lets the agent see how many are left.
    Other options go to the source.
    """
    if gamma is not None:
        gamma = check_number("gamma", gamma, 0, 1)
    problem: Problem
    if {"observations", "actions"} <= options.keys() and (plain := _plain_class(source)):
        from tdlab.problems.simulators.simulator import from_class

        problem, observe = from_class(plain, gamma, observe, options), None
    else:
        problem = _problem(source, gamma, options, observe)
    if gamma is not None and gamma != problem.gamma:
        problem = replace(problem, gamma=gamma)
    if observe is not None and not getattr(problem, "observe", None):
        from tdlab.problems import observation_models

        problem = observation_models.observe(problem, observe)
    if steps_left is not None:
        from tdlab.problems.steps_left import with_steps_left

        problem = with_steps_left(problem, steps_left)
    return problem


def load_again(old: Problem, source: Any, **options: Any) -> Problem | None:
    """The problem to resume in: live if `old` was, and None if it is the model that `old` already is."""
    new = load(source, **options)
    if isinstance(old, Model):
        return None if isinstance(new, Model) and _same_tables(old, new) else new
    rewritten = isinstance(new, Model) or (new.simulation_size and new.identity.get("wrappers"))
    if rewritten and old.name == new.name and not old.simulation_size and not isinstance(source, Problem):
        return load(source, **options | {"live": True})
    return new


def _same_tables(one: Model, other: Model) -> bool:
    return all(map(np.array_equal, (*one.outcomes, *one.starts), (*other.outcomes, *other.starts)))


def _problem(source: Any, gamma: float | None, options: _Options, observe: Any = None) -> Problem:
    if isinstance(source, Problem):
        if options:
            raise InputError(f"{source.name} is already loaded; give {', '.join(options)} with its source.")
        return source
    if isinstance(source, str):
        return _from_text(source, gamma, options, observe)
    if isinstance(source, os.PathLike):
        return _from_file(Path(source), gamma, options)
    if isinstance(source, Mapping):
        return _read("a dict", from_dict, [source], gamma, options)
    if "pandas" in sys.modules and isinstance(source, sys.modules["pandas"].DataFrame):
        from tdlab.formats.csv.model_csv import read_table

        return _read("a DataFrame", read_table, [source], gamma, options)
    if isinstance(source, tuple | list) and source and all(isinstance(row, str) for row in source):
        return _read("a map", from_map, ["\n".join(source)], gamma, options)
    if isinstance(source, tuple | list) and len(source) == 2:
        from tdlab.formats.transition_arrays import from_arrays

        return _read("a pair of arrays", from_arrays, list(source), gamma, options)
    if _is_environment(source):
        from tdlab.formats.gym.from_gymnasium import from_environment

        known = [*_ENVIRONMENT_OPTIONS[:-1], *(() if observe is None else ["observations"])]
        if unknown := [option for option in options if option not in known]:
            raise InputError(
                f"an environment that is already made has no option {unknown[0]!r}; "
                f"its options are {', '.join(known)}."
            )
        return from_environment(Copies.of_object(source), observe=observe, **options)
    if callable(source):
        return _from_callable(source, source, gamma, options, observe)
    raise InputError(
        f"{brief(source)} is not a problem; give a name, a file, a Gymnasium environment, a DataFrame, "
        "a dict, a (transitions, rewards) pair or a function."
    )


def _from_text(text: str, gamma: float | None, options: _Options, observe: Any) -> Problem:
    if text in BUILT_IN:
        check_options(text, BUILT_IN[text], options)
        return BUILT_IN[text](**options)
    if "\n" in text.strip() or ("S" in text and set(text.strip()) <= set(SYMBOLS + " ")):
        return _read("a map", from_map, [text], gamma, options)
    if reference := NameInFile.parse(text):
        found = reference.find()
        if callable(found) and not _is_environment(found):
            return _from_callable(found, reference, gamma, options, observe)
        return _problem(found, gamma, options, observe)
    if Path(text).suffix.lower() in (*_FILE_KINDS, *_COMPRESSED, ".py") or os.path.isfile(text):  # noqa: PTH113
        return _from_file(Path(text), gamma, options)

    from tdlab.formats.gym.from_gymnasium import from_environment, registered_maker

    ours, theirs = _split(options, observe)
    copies = Copies(f"making {text}", registered_maker(text, theirs), ours.pop("env_seed", None))
    return from_environment(copies.compare(), observe=observe, **ours)


def _from_file(path: Path, gamma: float | None, options: _Options) -> Problem:
    path, kind = path.expanduser(), path.suffix.lower()
    if kind in _COMPRESSED:
        kind = Path(path.stem).suffix.lower() or ".csv"
    if kind == ".py":
        raise InputError(f"{path} is Python; say what to use from it, as in {path}:MyEnv.")
    if kind not in _FILE_KINDS:
        raise InputError(f"{path} is not a kind of file that holds a problem; give {', '.join(_FILE_KINDS)}.")
    if kind in (".pomdp", ".mdp"):
        from tdlab.formats.pomdp import read_pomdp

        return _read(str(path), read_pomdp, [path], gamma, options)
    if kind in (".map", ".txt"):
        from tdlab.formats.csv.headers import is_table_of_outcomes
        from tdlab.formats.text_decoding import read_text

        text = read_text(path, options.get("encoding")).text
        # Spreadsheets save tables as .txt too.
        if kind == ".map" or not ("columns" in options or is_table_of_outcomes(text)):
            options = {name: value for name, value in options.items() if name != "encoding"}
            return _read(str(path), from_map, [text], gamma, {"name": path.name, **options})

    from tdlab.formats.csv.model_csv import read_table

    return _read(str(path), read_table, [path], gamma, options)


def _from_callable(
    function: Callable[..., Any],
    portable: Callable[..., Any],
    gamma: float | None,
    options: _Options,
    observe: Any,
) -> Problem:
    """A function of (state, action), or a class or factory. `portable` calls it, and may pickle better."""
    name = getattr(function, "__name__", type(function).__name__)
    needed, is_class = _still_needed(function, options), inspect.isclass(function)
    if not is_class and "rng" in needed:
        raise InputError(
            f"{name} draws on rng, so it is part of a simulator; "
            "give tdlab.Simulator(reset, step, observations=..., actions=...) in its place."
        )
    if not is_class and len(needed) == 2:
        return _read(name, from_function, [function], gamma, options)
    ours, theirs = _split(options, observe)
    check_options(name, function, theirs)
    make = partial(portable, **theirs)
    copies = Copies(name, make, ours.pop("env_seed", None))
    made = copies.first
    if _is_environment(made):
        from tdlab.formats.gym.from_gymnasium import from_environment

        return from_environment(copies.compare(function), observe=observe, **ours)
    if isinstance(made, Problem):
        # A model is drawn once and then held, so its draw is left to the user's own generators.
        return _problem(call(name, make) if copies.drawn else made, gamma, ours)
    raise InputError(f"{name} gave {brief(made)}; it should give a Gymnasium environment or a problem.")


def _read(
    what: str, reader: Callable[..., Problem], sources: list[Any], gamma: float | None, options: _Options
) -> Problem:
    check_options(what, reader, options, skip=len(sources))
    return reader(*sources, gamma=gamma, **options)


def _still_needed(function: Callable[..., Any], options: _Options) -> list[str]:
    parameters = parameters_of(function)
    positional = [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    return [p.name for p in positional if p.default is p.empty and p.name not in options]


def _is_environment(source: Any) -> bool:
    return not inspect.isclass(source) and hasattr(source, "step") and hasattr(source, "reset")


def _plain_class(source: Any) -> Any:
    """The class or object with `reset` and `step` that `source` is or names, unless it is Gymnasium's."""
    named = NameInFile.parse(source) if isinstance(source, str) else None
    found = named.find() if named else source
    plain = hasattr(found, "step") and hasattr(found, "reset") and not hasattr(found, "unwrapped")
    takes_them = inspect.isclass(found) and "actions" in (given.name for given in parameters_of(found))
    return found if plain and not takes_them else None


def _split(options: _Options, observe: Any) -> tuple[_Options, _Options]:
    """The options about how to load an environment, and those for the environment itself."""
    known = (*_ENVIRONMENT_OPTIONS, *(() if observe is None else ["observations"]))
    ours = {option: value for option, value in options.items() if option in known}
    return ours, {option: value for option, value in options.items() if option not in ours}
