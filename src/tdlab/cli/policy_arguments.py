"""Finding the policy that an argument names, and writing one to the file that an option names."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from tdlab.cli.keeping_work import keep
from tdlab.cli.messages import tell
from tdlab.errors import InputError
from tdlab.formats.python_objects import NameInFile

if TYPE_CHECKING:
    from tdlab.problems import Problem

POLICY_HELP = "A saved result or policy, a CSV of states and actions, file.py:function, or uniform."


def check_policy_name(path: Path | None, beliefs: bool = False) -> None:
    suffixes = (".alpha", ".csv", ".json", ".tdlab") if beliefs else (".csv", ".json", ".tdlab")
    if path and path.suffix.lower() not in suffixes:
        names = f"{', '.join(suffixes[:-1])} or {suffixes[-1]}"
        raise InputError(f"{path} does not say which format to write; end the name with {names}.")


def write_policy(policy: Any, path: Path, overwrite: bool) -> None:
    check_policy_name(path, hasattr(policy, "to_alpha"))
    keep(path, policy.save if path.suffix.lower() == ".tdlab" else policy.export, overwrite)


def find_policy(text: str, problem: "Problem", run: str) -> Any:
    from tdlab import api

    found = _uniform(problem) if text == "uniform" else named_policy(text, run)
    return api.read_policy(found, problem) if isinstance(found, Path) else found


def named_policy(text: str, run: str) -> Any:
    """A function, a saved policy, or the path of a table."""
    from tdlab.support.archive import kind_of

    if named := NameInFile.parse(text):
        return named.find()
    if kind_of(text):
        return saved_policy(Path(text), run)
    if text.lower().endswith(".py"):
        raise InputError(f"{text} is Python; say which function to use, as in {text}:policy.")
    return Path(text)


def _uniform(problem: "Problem") -> Any:
    import numpy as np

    from tdlab.agents.features.coder import Coder
    from tdlab.agents.methods.sarsa import Sarsa
    from tdlab.agents.policies.linear_policy import TilePolicy
    from tdlab.agents.policies.tabular_policy import Policy
    from tdlab.learning.engine.choose_features import layout_for

    rows = layout_for(problem, Sarsa()).rows
    if isinstance(rows, Coder):
        return TilePolicy(rows, np.zeros((len(rows), problem.n_actions)))
    return Policy(rows, rows.uniform)


def saved_policy(path: Path, run: str, epsilon: float = 0.0) -> Any:
    from tdlab.agents.policies.tabular_policy import Policy
    from tdlab.support.archive import kind_of

    if kind_of(path) == "policy":
        if epsilon or run != "best":
            raise InputError(f"{path} holds one policy, not a result; leave out --run and --epsilon.")
        return Policy.load(path)
    return _policy_of_result(path, run, epsilon)


def _policy_of_result(path: Path, run: str, epsilon: float) -> Any:
    from tdlab.learning.result import Result
    from tdlab.learning.scoring.scorecard import Scorecard

    result = Result.load(path)
    if run != "best":
        if not run.isdecimal():
            raise InputError(f"--run is {run!r}; give best, or a number from 0 to {result.runs - 1}.")
        return result.policy(int(run), epsilon)
    if result.runs == 1:
        return result.policy(0, epsilon)
    best = Scorecard(result).ranking[0]
    tell(f"Using run {best}, the best of {result.runs:,} (--run picks another).")
    return result.policy(best, epsilon)
