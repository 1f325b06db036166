"""`tdlab show` and `export`, and finding the policy that an argument names."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from tdlab.cli.keeping_work import keep
from tdlab.cli.options import Exact, OutputOptions, Overwrite, Run, tell
from tdlab.errors import InputError
from tdlab.support.files import check_writable
from tdlab.support.shell_quoting import command_line

if TYPE_CHECKING:
    from tdlab.learning.result import Result
    from tdlab.problems import Problem

POLICY_HELP = "A saved result or policy, a CSV of states and actions, file.py:function, or uniform."
Saved = Annotated[Path, Argument(metavar="FILE", help="A saved result or policy.")]


def show(file: Saved, output: OutputOptions, exact: Exact = None) -> None:
    """Report on a saved result or policy.

    Examples:
      tdlab show stock.tdlab
      tdlab show cliff.tdlab --plot cliff.pdf
    """
    from tdlab.learning.result import Result
    from tdlab.support.archive import kind_of
    from tdlab.views.reports.exact_report import policy_report

    if kind_of(file) != "policy":
        show_result(Result.load(file), output, exact)
    elif output.plot:
        command = command_line("tdlab", "evaluate", "PROBLEM", file, "--plot")
        raise InputError(f"{file} holds a policy alone; draw it with `{command}`.")
    else:
        output.show(policy_report(_saved_policy(file, "best"), file.name))


def show_result(result: "Result", output: OutputOptions, exact: bool | None) -> None:
    from tdlab.learning.scoring.scorecard import Scorecard
    from tdlab.views.plots.training_figure import training_figure
    from tdlab.views.reports.training_report import training_report

    card = Scorecard(result, exact)
    output.show(training_report(card), lambda: training_figure(card))


def export(
    file: Saved,
    to: Annotated[
        Path | None,
        Argument(
            metavar="OUTPUT",
            help="A .csv, .json or .alpha file, or .tdlab for the policy alone. Left out, it is printed.",
        ),
    ] = None,
    run: Run = "best",
    epsilon: Annotated[float, Option(metavar="X", help="Export a result's ε-greedy policy.")] = 0.0,
    as_json: Annotated[
        bool, Option("--json", help="Print JSON in place of CSV.", rich_help_panel="Output")
    ] = False,
    overwrite: Overwrite = False,
) -> None:
    """Write a policy and its Q as CSV or JSON.

    Examples:
      tdlab export stock.tdlab policy.csv
      tdlab export stock.tdlab --run 3 --json
    """
    if to:
        check_writable(to, overwrite)
        check_policy_name(to, to.suffix.lower() == ".alpha")
    policy = _saved_policy(file, run, epsilon)
    if to is None:
        # A name must come out as it is, so this is UTF-8 whatever the terminal is, as a file would be.
        text = policy.to_json() if as_json else policy.to_csv()
        sys.stdout.buffer.write((text.rstrip("\n") + "\n").encode(errors="backslashreplace"))
    else:
        write_policy(policy, to, overwrite)


def check_policy_name(path: Path | None, beliefs: bool = False) -> None:
    if path and path.suffix.lower() not in (".csv", ".json", ".tdlab", *[".alpha"] * beliefs):
        names = f"{'.alpha, ' * beliefs}.csv, .json or .tdlab"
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
    from tdlab.formats.python_objects import NameInFile
    from tdlab.support.archive import kind_of

    if named := NameInFile.parse(text):
        return named.find()
    if kind_of(text):
        return _saved_policy(Path(text), run)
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


def _saved_policy(path: Path, run: str, epsilon: float = 0.0) -> Any:
    from tdlab.agents.policies.tabular_policy import Policy
    from tdlab.learning.result import Result
    from tdlab.learning.scoring.scorecard import Scorecard
    from tdlab.support.archive import kind_of

    if kind_of(path) == "policy":
        if epsilon or run != "best":
            raise InputError(f"{path} holds one policy, not a result; leave out --run and --epsilon.")
        return Policy.load(path)
    result = Result.load(path)
    if run != "best":
        if not run.isdecimal():
            raise InputError(f"--run is {run!r}; give best, or a number from 0 to {result.runs - 1}.")
        return result.policy(int(run), epsilon)
    best = Scorecard(result).ranking[0] if result.runs > 1 else 0
    if result.runs > 1:
        tell(f"Using run {best}, the best of {result.runs:,} (--run picks another).")
    return result.policy(best, epsilon)
