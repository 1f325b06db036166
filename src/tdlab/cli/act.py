"""`tdlab act`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument

from tdlab.cli.options import Column, Decimal, Encoding, Run, SheetName, parse_columns
from tdlab.cli.show_export import Saved, named_policy
from tdlab.errors import InputError


def act(
    file: Saved,
    table: Annotated[Path, Argument(metavar="TABLE", help="A table with a state in each row.")],
    run: Run = "best",
    column: Column = None,
    encoding: Encoding = None,
    decimal: Decimal = None,
    sheet: SheetName = None,
) -> None:
    """Print a saved policy's action for each row of a table, as CSV.

    Examples:
      tdlab act better.tdlab today.csv
      tdlab act better.tdlab today.xlsx --column state=stock,age
    """
    import pandas as pd

    from tdlab.agents.policies.tabular_policy import Policy
    from tdlab.formats.csv.headers import Columns
    from tdlab.formats.csv.typed_columns import Sheet
    from tdlab.support.csv_writer import as_csv
    from tdlab.support.labels import Numbering
    from tdlab.support.paired_labels import without_bits

    policy = named_policy(str(file), run)
    if not isinstance(policy, Policy):
        raise InputError(f"{file} is no saved table of states; give one, or call act on it in Python.")
    known = without_bits(policy.rows.observations)
    titles = {"state": known.titles} if hasattr(known, "titles") else {}
    roles = Columns(required=("state",)).titled(titles | parse_columns(column))
    rows = Sheet(table, roles, encoding=encoding, decimal=decimal, sheet=sheet)
    rows.require("state")
    binned = [rows.positions["state"][part] for part in Numbering("state", known).bins]
    parts = [
        rows.numbers_at(at).tolist() if at in binned else [cells[code] for code in codes]
        for at in rows.positions["state"]
        for codes, cells in [rows.distinct(at)]
    ]
    actions = policy.act(parts[0] if len(parts) == 1 else list(zip(*parts, strict=True)))
    shown = {rows.titles[at]: part for at, part in zip(rows.positions["state"], parts, strict=True)}
    sys.stdout.write(as_csv(pd.DataFrame(shown | {"action": actions})))
