"""A class's audits as one HTML page, which loads nothing from elsewhere and runs no script."""

from collections import Counter
from collections.abc import Sequence
from html import escape

from tdlab.auditor.audit_report import AuditReport
from tdlab.errors import printable
from tdlab.support.files import PathLike, write_text
from tdlab.views.reports.audit_text import COLUMNS, as_row, colour, summary

_PAGE = """<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Audit of {title}</title>
<style>
body {{ font: 15px/1.45 system-ui, sans-serif; color: #222; background: #fff; max-width: 72em;
  margin: 2em auto; padding: 0 1em; }}
table {{ border-collapse: collapse; display: block; overflow-x: auto; }}
th, td {{ text-align: left; vertical-align: top; padding: .2em 1.2em .2em 0; }}
thead th {{ border-bottom: 1px solid #888; }}
section {{ border-top: 1px solid #ccc; margin-top: 2em; overflow-wrap: anywhere; }}
section th {{ color: #666; font-weight: normal; white-space: nowrap; }}
h3 {{ font-size: 1em; margin: 1em 0 .2em; }}
code, pre {{ background: #f4f4f4; padding: .1em .3em; white-space: pre-wrap; }}
.error, .red {{ color: #b00020; }}
.warning, .yellow {{ color: #8a5a00; }}
.passed, .green {{ color: #1b6e2d; }}
.passed, .undecided {{ font-weight: normal; }}
</style>
</head>
<body>
<h1>Audit of {title}</h1>
<p>{summary}</p>
<p>{commonest}</p>
<table><thead><tr>{head}</tr></thead><tbody>
{rows}
</tbody></table>
{sections}
</body>
</html>
"""


def save_page(reports: Sequence[AuditReport], title: str, path: PathLike, overwrite: bool = False) -> None:
    found = Counter(finding.id for report in reports for finding in report.findings)
    counts = ", ".join(f"{check} {count}" for check, count in found.most_common())
    page = _PAGE.format(
        title=_text(title),
        summary=_text(summary(reports)),
        commonest=f"Findings: {counts}." if counts else "",
        head="".join(f"<th>{column}</th>" for column in COLUMNS),
        rows="\n".join(_row(number, report) for number, report in enumerate(reports)),
        sections="\n".join(_section(number, report) for number, report in enumerate(reports)),
    )
    write_text(path, page, overwrite)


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
        parts += [f"<table>{''.join(f'<tr><th>{a}</th><td>{b}</td></tr>' for a, b in cells)}</table>"] * bool(
            rows
        )
    return f'<section id="s{number}">{"".join(parts)}</section>'
