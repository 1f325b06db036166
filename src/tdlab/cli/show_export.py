"""`tdlab show` and `export`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from tdlab.cli.options import Exact, OutputOptions, Overwrite, Run, Saved
from tdlab.cli.policy_arguments import check_policy_name, saved_policy, write_policy
from tdlab.errors import InputError
from tdlab.support.files import check_writable
from tdlab.support.shell_quoting import command_line

if TYPE_CHECKING:
    from tdlab.learning.result import Result


def show(file: Saved, output: OutputOptions, exact: Exact = None) -> None:
    """Report on a saved result or policy.

    Examples:
      tdlab show stock.tdlab
      tdlab show cliff.tdlab --plot cliff.pdf
    """
    from tdlab.learning.result import Result
    from tdlab.support.archive import kind_of
    from tdlab.views.reports.policy_report import policy_report

    if kind_of(file) != "policy":
        show_result(Result.load(file), output, exact)
    elif output.plot:
        command = command_line("tdlab", "evaluate", "PROBLEM", file, "--plot")
        raise InputError(f"{file} holds a policy alone; draw it with `{command}`.")
    else:
        output.show(policy_report(saved_policy(file, "best"), file.name))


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
    policy = saved_policy(file, run, epsilon)
    if to is None:
        # A name must come out as it is, so this is UTF-8 whatever the terminal is, as a file would be.
        text = policy.to_json() if as_json else policy.to_csv()
        sys.stdout.buffer.write((text.rstrip("\n") + "\n").encode(errors="backslashreplace"))
    else:
        write_policy(policy, to, overwrite)
