"""A report as HTML, for a notebook or a page. It takes its colours from what is around it."""

from collections.abc import Sequence
from html import escape

from tdlab.views.render.document import Arrows, Block, Facts, Report, Shown, Table, numeric_columns, text_of

# Notebooks strip style sheets from untrusted output, so each element carries its own.
_TABLE = "border-collapse:collapse;margin:.4em 0;font-variant-numeric:tabular-nums;width:auto"
_CELL = "padding:.15em .7em;vertical-align:top;text-align:"
_HEAD = "border-bottom:1px solid #8888;"
_ANSWER = "font-size:1.1em;font-weight:600;max-width:50em"
_GRID = "font-family:monospace;line-height:1.25;overflow-x:auto"
_PAGE = """<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>{title}</title>
<style>
body {{ font: 15px/1.45 system-ui, sans-serif; color: #222; background: #fff; max-width: 72em;
  margin: 2em auto; padding: 0 1em; }}{style}</style>
</head>
<body>
{body}
</body>
</html>
"""


def as_page(title: str, style: str, *parts: str) -> str:
    """A whole page, which loads nothing from elsewhere and runs no script. The parts are HTML."""
    return _PAGE.format(title=escape(text_of(title)), style=style, body="\n".join(parts))


def as_html(report: Report, after_answer: str = "") -> str:
    """A fragment, with the title as its one h2. `after_answer` is HTML."""
    parts = [f"<h2>{_text(report.title)}</h2>"]
    if report.answer:
        parts += [f'<p class="answer" style="{_ANSWER}">{_text(report.answer)}</p>', after_answer]
    for section in report.sections:
        if section.blocks:
            parts += [f"<h3>{_text(section.heading)}</h3>", *map(_block, section.blocks)]
    return '<div class="tdlab-report">\n' + "\n".join(parts) + "\n</div>"


def _text(value: object) -> str:
    # MathJax, in a notebook, reads text between dollar signs unless an element parts them.
    return escape(text_of(value)).replace("$", "<span>$</span>")


def _block(block: Block) -> str:
    if isinstance(block, Facts):
        rows = (
            f'<tr><th style="{_CELL}left">{_text(label)}</th><td style="{_CELL}left">{_text(value)}</td></tr>'
            for label, value in block.items.items()
        )
        return f'<div style="overflow-x:auto"><table style="{_TABLE}">{"".join(rows)}</table></div>'
    if isinstance(block, Table):
        return _table(block)
    if isinstance(block, Arrows):
        grid = "\n".join(_text(" ".join(line)) for line in block.lines)
        return f'<p>{_text(block.caption)}</p><pre style="{_GRID}">{grid}</pre>'
    return f"<p>{_text(block)}</p>"


def _table(table: Table) -> str:
    sides = ["right;white-space:nowrap" if right else "left" for right in numeric_columns(table)]
    heads = [escape(text_of(head)).replace("$", "&#36;") for head in table.columns]

    def row(cells: Sequence[object], tag: str, style: str) -> str:
        inner = "".join(
            f'<{tag} style="{style}{side}" data-column="{head}">{_text(cell)}</{tag}>'
            for cell, side, head in zip(cells, sides, heads, strict=True)
        )
        best = any(isinstance(cell, Shown) and cell.text == "best" for cell in cells)
        return f'<tr style="font-weight:600">{inner}</tr>' if best else f"<tr>{inner}</tr>"

    head, body = row(table.columns, "th", _HEAD + _CELL), "\n".join(row(r, "td", _CELL) for r in table.rows)
    whole = f'<table style="{_TABLE}"><thead>{head}</thead><tbody>{body}</tbody></table>'
    return f'<div style="overflow-x:auto">{whole}</div>'
