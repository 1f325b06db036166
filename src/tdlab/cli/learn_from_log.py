"""`tdlab learn-from-log`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from tdlab.cli.keeping_work import keep
from tdlab.cli.options import (
    AsJson,
    Column,
    Decimal,
    Encoding,
    Gamma,
    OutputOptions,
    Overwrite,
    Run,
    SheetName,
    Start,
    parse_columns,
    under,
)
from tdlab.cli.show_export import check_policy_name, named_policy, write_policy
from tdlab.errors import InputError
from tdlab.support.files import write_text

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
    remember_actions: Annotated[
        bool, Option("--remember-actions", help="Remember the actions between them too.")
    ] = False,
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
    from tdlab.support.csv_writer import as_csv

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
        bins=dict(map(_parse_bins, bins or ())),
        encoding=encoding,
        decimal=decimal,
        sheet=sheet,
    )
    found = found.improve(seed) if improve else found
    if export:
        keep(export, lambda path, replace: write_text(path, as_csv(found.table()), replace), overwrite)
    if save:
        write_policy(found.policy(), save, overwrite)
    output.show(found.report())


def _parse_bins(pair: str) -> tuple[str, Any]:
    """A lone whole number is a count, so a lone edge needs a comma or a point after it."""
    title, _, text = (part.strip() for part in pair.rpartition("="))
    try:
        if title:
            return title, int(text) if text.isdigit() else [float(x) for x in text.split(",") if x] or None
    except ValueError:
        pass
    raise InputError(f"--bins is {pair!r}; give TITLE=COUNT or TITLE=EDGES, such as temp=5 or temp=10,20.")
