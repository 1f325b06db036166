"""An audit in the terminal, and a folder's audits as a table. Users' text is never read as markup."""

from collections import Counter
from collections.abc import Sequence

from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from tdlab.auditor.audit_report import VERDICTS, AuditReport
from tdlab.errors import printable
from tdlab.support.csv_writer import as_csv
from tdlab.support.files import PathLike, write_text

_STYLES = {"title": "bold", "error": "bold red", "warning": "bold yellow", "passed": "green"}
COLUMNS = ("student", "verdict", "rule", "errors", "warnings", "due to")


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


def colour(report: AuditReport) -> str:
    return "red" if report.errors else "green" if report.ok else "yellow"


def as_row(report: AuditReport) -> dict[str, str]:
    numbers = {"alpha": report.alpha, "gamma": report.gamma, "lambda": report.lam}
    return {
        "student": report.student or report.source,
        "file": report.source,
        "verdict": report.verdict,
        "rule": report.rule or report.other or "",
        **{name: "" if value is None else f"{value:g}" for name, value in numbers.items()},
        "errors": " ".join(finding.id for finding in report.errors),
        "warnings": " ".join(finding.id for finding in report.warnings),
        "undecided": " ".join(report.undecided),
        "due to": report.cause or "",
        "reason": report.reason or "",
    }


def summary(reports: Sequence[AuditReport]) -> str:
    counts = Counter(report.verdict for report in reports)
    each = ", ".join(f"{verdict} {counts[verdict]}" for verdict in VERDICTS if verdict in counts)
    passed = sum(report.ok for report in reports)
    return f"{passed} of {len(reports)} are {reports[0].expect} with no errors ({each})."


def print_table(reports: Sequence[AuditReport]) -> None:
    """A row for each student. The undecided checks are named in the CSV and on the page."""
    table = Table(*COLUMNS, box=None, pad_edge=False)
    for report in reports:
        row = as_row(report)
        table.add_row(*(_text(row[name], colour(report) if name == "verdict" else "") for name in COLUMNS))
    console = _console()
    console.print(_text(summary(reports) + "\n"))
    _print_trimmed(console, table)
    if reasons := [f"{report.source}: {report.reason}" for report in reports if report.reason]:
        console.print(_text("\n".join(["", *reasons])))


def write_csv(reports: Sequence[AuditReport], path: PathLike, overwrite: bool) -> None:
    import pandas as pd

    write_text(path, as_csv(pd.DataFrame(map(as_row, reports))), overwrite)
