"""`tdlab act`."""

import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Argument

from tdlab.cli.options import Column, Decimal, Encoding, Run, Saved, SheetName
from tdlab.cli.parsing import parse_columns
from tdlab.cli.policy_arguments import named_policy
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
    places = rows.positions["state"]
    binned = [places[part] for part in Numbering("state", known).bins]

    def column_at(place: int) -> list[Any]:
        if place in binned:
            return list(rows.numbers_at(place).tolist())
        codes, cells = rows.distinct(place)
        return [cells[code] for code in codes]

    parts = [column_at(place) for place in places]
    actions = policy.act(parts[0] if len(parts) == 1 else list(zip(*parts, strict=True)))
    shown = {rows.titles[place]: part for place, part in zip(places, parts, strict=True)}
    sys.stdout.write(as_csv(pd.DataFrame(shown | {"action": actions})))
