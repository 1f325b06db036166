"""A class's audits as one HTML page."""

from collections import Counter
from collections.abc import Sequence
from html import escape

from tdlab.auditor.audit_report import AuditReport
from tdlab.errors import printable
from tdlab.support.files import PathLike, write_text
from tdlab.views.render.html import as_page
from tdlab.views.reports.audit_text import COLUMNS, as_row, colour, summary

_STYLE = """
table { border-collapse: collapse; display: block; overflow-x: auto; }
th, td { text-align: left; vertical-align: top; padding: .2em 1.2em .2em 0; }
thead th { border-bottom: 1px solid #888; }
section { border-top: 1px solid #ccc; margin-top: 2em; overflow-wrap: anywhere; }
section th { color: #666; font-weight: normal; white-space: nowrap; }
h3 { font-size: 1em; margin: 1em 0 .2em; }
code, pre { background: #f4f4f4; padding: .1em .3em; white-space: pre-wrap; }
.error, .red { color: #b00020; }
.warning, .yellow { color: #8a5a00; }
.passed, .green { color: #1b6e2d; }
.passed, .undecided { font-weight: normal; }
"""


def save_page(reports: Sequence[AuditReport], title: str, path: PathLike, overwrite: bool = False) -> None:
    found = Counter(finding.id for report in reports for finding in report.findings)
    counts = ", ".join(f"{check} {count}" for check, count in found.most_common())
    head = "".join(f"<th>{column}</th>" for column in COLUMNS)
    parts = [
        f"<h1>Audit of {_text(title)}</h1>",
        f"<p>{_text(summary(reports))}</p>",
        f"<p>Findings: {counts}.</p>" if counts else "",
        f"<table><thead><tr>{head}</tr></thead><tbody>",
        *(_row(number, report) for number, report in enumerate(reports)),
        "</tbody></table>",
        *(_section(number, report) for number, report in enumerate(reports)),
    ]
    write_text(path, as_page(f"Audit of {title}", _STYLE, *parts), overwrite)


def _text(words: str) -> str:
    return escape(printable(words))


def _row(number: int, report: AuditReport) -> str:
    row = as_row(report)
    cells = {column: _text(row[column]) for column in COLUMNS}
    cells["student"] = f'<a href="#s{number}">{cells["student"]}</a>'
    cells["verdict"] = f'<span class="{colour(report)}">{cells["verdict"]}</span>'
    return f"<tr>{''.join(f'<td>{cell}</td>' for cell in cells.values())}</tr>"


def _section(number: int, report: AuditReport) -> str:
    parts = []
    for kind, heading, rows in report.paragraphs():
        tag = {"title": "h2", "code": "pre"}.get(kind, "h3")
        parts.append(f'<{tag} class="{kind}">{_text(heading)}</{tag}>')
        cells = ((label, f"<code>{_text(x)}</code>" if label == "code" else _text(x)) for label, x in rows)
        if rows:
            parts += ["<table>", *(f"<tr><th>{a}</th><td>{b}</td></tr>" for a, b in cells), "</table>"]
    return f'<section id="s{number}">{"".join(parts)}</section>'
