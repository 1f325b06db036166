"""An audit in the terminal, and a folder's audits as a table. Users' text is never read as markup."""

from collections.abc import Sequence

from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from tdlab.auditor.audit_report import AuditReport
from tdlab.errors import printable
from tdlab.support.csv_writer import as_csv
from tdlab.support.files import PathLike, write_text

_STYLES = {"title": "bold", "error": "bold red", "warning": "bold yellow", "passed": "green"}
_VERDICTS = {0: ("ok", "green"), 1: ("errors", "red"), 3: ("not identified", "yellow")}


def _text(words: str, style: str = "") -> Text:
    return Text(printable(words), style, overflow="fold")


def _console() -> Console:
    """Output that goes to a file or a pipe is not wrapped."""
    console = Console(highlight=False)
    return console if console.is_terminal else Console(highlight=False, width=10_000)


def print_report(report: AuditReport) -> None:
    console = _console()
    for number, (kind, heading, rows) in enumerate(report.paragraphs()):
        if number:
            console.print()
        console.print(_text(heading, _STYLES.get(kind, "")))
        lines = Table.grid(padding=(0, 2))
        lines.add_column(style="dim", no_wrap=True)
        for label, words in rows:
            lines.add_row(label, _text(words))
        if rows:
            _print_trimmed(console, Padding(lines, (0, 0, 0, 2), expand=False))


def _print_trimmed(console: Console, table: Table | Padding) -> None:
    for line in console.render_lines(table, pad=False):
        text = Text.assemble(*((segment.text, segment.style or "") for segment in line))
        text.rstrip()
        console.print(text)


def _row(report: AuditReport) -> dict[str, str]:
    numbers = {"alpha": report.alpha, "gamma": report.gamma, "lambda": report.lam}
    return {
        "file": report.source,
        "verdict": _VERDICTS[report.exit_status][0],
        "rule": report.rule or "",
        **{name: "" if value is None else f"{value:g}" for name, value in numbers.items()},
        "errors": " ".join(finding.id for finding in report.errors),
        "warnings": " ".join(finding.id for finding in report.warnings),
        "undecided": " ".join(report.undecided),
        "reason": report.reason or "",
    }


def print_table(reports: Sequence[AuditReport]) -> None:
    """A row for each file. The undecided checks are counted here, and named in the CSV."""
    columns = ("file", "verdict", "rule", "errors", "warnings")
    table = Table(*columns, "undecided", box=None, pad_edge=False)
    for report in reports:
        row, colour = _row(report), _VERDICTS[report.exit_status][1]
        cells = (_text(row[name], colour if name == "verdict" else "") for name in columns)
        table.add_row(*cells, str(len(report.undecided)))
    console = _console()
    _print_trimmed(console, table)
    console.print(
        f"\n{sum(report.ok for report in reports)} of {len(reports)} are {reports[0].expect} with no errors."
    )
    for report in reports:
        if report.reason:
            console.print(_text(f"{report.source}: {report.reason}"))


def write_csv(reports: Sequence[AuditReport], path: PathLike, overwrite: bool = False) -> None:
    import pandas as pd

    write_text(path, as_csv(pd.DataFrame(map(_row, reports))), overwrite)
