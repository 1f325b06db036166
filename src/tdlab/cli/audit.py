"""`tdlab audit`."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from tdlab.cli.parsing import parse_literal, split_assignment


def audit(
    source: Annotated[str, Argument(metavar="FILE[:NAME]", help="A script, a notebook or a folder of them.")],
    expect: Annotated[str, Option(help="The rule meant: sarsa, expected-sarsa or q-learning.")] = "sarsa",
    alpha: Annotated[float | None, Option(help="The step size that the code is meant to use.")] = None,
    gamma: Annotated[float | None, Option(help="The discount that it is meant to use.")] = None,
    lam: Annotated[float | None, Option(help="The λ that it is meant to use.")] = None,
    epsilon: Annotated[float | None, Option(help="The ε to run it with, where it takes one.")] = None,
    values: Annotated[
        list[str] | None,
        Option(
            "--set", metavar="NAME=VALUE", help="A value for one of its parameters or top-level variables."
        ),
    ] = None,
    python: Annotated[str | None, Option(metavar="PATH", help="Another Python to run the code in.")] = None,
    seed: Annotated[int, Option(help="Seeds the probes and the code's generators.")] = 0,
    time_limit: Annotated[float, Option(help="Seconds for each file.")] = 20.0,
    memory_limit: Annotated[float, Option(help="Gigabytes for each file.")] = 2.0,
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
    csv: Annotated[Path | None, Option(help="Also write the table, a row for each student, as CSV.")] = None,
    html: Annotated[Path | None, Option(help="Also write one page with the table and every report.")] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace those files if they exist.")] = False,
) -> None:
    """Tell whether code is really SARSA. This runs the code, and is no sandbox.

    Exit status: 0 fine, 1 errors found, 2 bad input, 3 rule not identified.
    """
    import json

    from tdlab.auditor import entry_points
    from tdlab.auditor.folder import audit_folder
    from tdlab.support.files import check_writable
    from tdlab.views.render.progress import progress_bar
    from tdlab.views.reports import audit_text as view
    from tdlab.views.reports.audit_page import save_page

    for output in filter(None, (csv, html)):
        check_writable(output, overwrite)
    options: dict[str, Any] = {"alpha": alpha, "gamma": gamma, "lam": lam, "epsilon": epsilon}
    options |= {"seed": seed, "time_limit": time_limit, "memory_limit": memory_limit}
    texts = dict(split_assignment("--set", pair, "mode=sarsa or patience=100") for pair in values or ())
    options |= {"arguments": {name: parse_literal(text) for name, text in texts.items()}, "python": python}
    path, name = entry_points.split_name(source)
    if is_folder := entry_points.is_folder(path):
        with progress_bar("Auditing") as progress:
            reports = audit_folder(path, expect, name=name, progress=progress, **options)
    else:
        reports = [entry_points.audit(source, expect, **options)]
    if csv:
        view.write_csv(reports, csv, overwrite)
    if html:
        save_page(reports, path.resolve().name, html, overwrite)
    if as_json:
        records = [report.to_dict() for report in reports]
        print(json.dumps(records if is_folder else records[0], indent=2))
    elif is_folder:
        view.print_table(reports)
    else:
        view.print_report(reports[0])
    statuses = {report.exit_status for report in reports}
    raise typer.Exit(1 if 1 in statuses else max(statuses))
