"""`tdlab learn-from-log`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from tdlab.cli.keeping_work import write_table
from tdlab.cli.options import (
    AsJson,
    Column,
    Decimal,
    Encoding,
    Gamma,
    OutputOptions,
    Overwrite,
    RememberActions,
    Run,
    SheetName,
    Start,
    under,
)
from tdlab.cli.parsing import parse_bins, parse_columns
from tdlab.cli.policy_arguments import check_policy_name, named_policy, write_policy
from tdlab.errors import InputError

_problem, _output = under("Problem"), under("Output")


def learn_from_log(
    log: Annotated[
        Path, Argument(metavar="LOG", help="A CSV, Excel or Parquet file with a row for each step.")
    ],
    gamma: Gamma = None,
    policy: Annotated[
        str | None,
        Option(
            "--policy",
            metavar="POLICY",
            help="Value a candidate: a saved result or policy, a table, or file.py:function.",
        ),
    ] = None,
    run: Run = "best",
    improve: Annotated[bool, Option("--improve", help="Look for a better policy than the log's.")] = False,
    seed: Annotated[int, Option(metavar="N", help="Draws the part of the log that chooses it.")] = 0,
    enough: Annotated[int, Option(metavar="N", help="A pair with fewer steps has too little data.")] = 30,
    memory: Annotated[int, Option(metavar="K", help="Take the last K states as the state.")] = 1,
    remember_actions: RememberActions = False,
    start: Start = None,
    column: Column = None,
    bins: Annotated[
        list[str] | None,
        _problem(
            "TITLE=BINS", "Cut a continuous column: temp=5 for five bins, or temp=10,20 at these edges."
        ),
    ] = None,
    encoding: Encoding = None,
    decimal: Decimal = None,
    sheet: SheetName = None,
    as_json: AsJson = False,
    export: Annotated[Path | None, _output("FILE", "Write each pair's visits and Q as CSV.")] = None,
    save: Annotated[Path | None, _output("FILE", "Write the policy: .csv, .json or .tdlab.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Value a policy on a log of steps, or improve on the log's.

    The columns are state, action and reward, and where needed next state, terminated, episode and time.

    Examples:
      tdlab learn-from-log steps.csv --gamma 0.9
      tdlab learn-from-log steps.csv --gamma 0.9 --policy rule.csv
      tdlab learn-from-log steps.csv --gamma 0.9 --improve --save better.csv
      tdlab learn-from-log shop.xlsx --gamma 0.9 --column state=stock,age --column action=order
    """
    from tdlab.learning.offline import learn_from_log as logs

    output = OutputOptions(as_json, None, overwrite)
    output.check_data_paths(export, save)
    check_policy_name(save)
    if improve and policy:
        raise InputError("--improve starts from the log's own policy; give either it or --policy.")
    found = logs.learn_from_log(
        log,
        gamma,
        policy=policy and named_policy(policy, run),
        start=start or None,
        memory=memory,
        remember_actions=remember_actions,
        enough=enough,
        columns=parse_columns(column),
        bins=dict(map(parse_bins, bins or ())),
        encoding=encoding,
        decimal=decimal,
        sheet=sheet,
    )
    found = found.improve(seed) if improve else found
    if export:
        write_table(found.table, export, overwrite)
    if save:
        write_policy(found.policy(), save, overwrite)
    output.show(found.report())
