"""A comparison as one HTML page."""

import base64
import io
from html import escape
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

from tdlab.support.files import PathLike, check_writable, write_text
from tdlab.views.plots.comparison_figure import page_figures
from tdlab.views.render.document import text_of
from tdlab.views.render.html import as_html, as_page
from tdlab.views.reports.settings_section import as_code
from tdlab.views.style import write_figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from tdlab.experiments.comparison import Comparison

_STYLE = """
h3 { margin: 1.6em 0 .3em; }
p, figcaption { color: #444; max-width: 50em; }
td:first-child { white-space: nowrap; }
body { overflow-wrap: anywhere; }
table { overflow-wrap: normal; }
/* A table that is too wide for the window is shown row by row, so that no number is cut. */
@media (max-width: 1100px) {
  thead { display: none; }
  thead + tbody tr { display: flex; flex-wrap: wrap; border-top: 1px solid #ddd; padding: .3em 0; }
  thead + tbody td:first-child { width: 100%; white-space: normal; }
  thead + tbody td + td::before { content: attr(data-column) " "; color: #666; font-weight: 400; }
}
figure { margin: 1.5em 0; }
img { max-width: 100%; }
code { display: block; background: #f4f4f4; padding: .8em; white-space: pre-wrap; overflow-wrap: anywhere; }
"""


def save_page(comparison: "Comparison", path: PathLike, overwrite: bool, command: str | None) -> None:
    check_writable(path, overwrite)
    report = comparison.report()
    how = f"<p>To reproduce it:</p>\n<code>{escape(command or python_call(comparison))}</code>"
    figures = [_figure(caption, figure) for caption, figure in page_figures(comparison)]
    made_by = f"<p>Made by tdlab {escape(version('tdlab'))}.</p>"
    page = as_page(report.title, _STYLE, as_html(report, how), "<h3>Figures</h3>", *figures, made_by)
    write_text(path, page, overwrite)


def python_call(comparison: "Comparison") -> str:
    """The call that gives this comparison. A problem or table given as an object stands as a name."""
    sweep, budget, conditions = comparison.sweep, comparison.budget, comparison.conditions
    agents = []
    for family, agent in zip(sweep.families, sweep.agents[:: sweep.n_points], strict=True):
        own = {name: value for name, value in agent.settings().items() if name not in sweep.swept}
        kind = f"{'tdlab.' if type(agent).__module__.startswith('tdlab.') else ''}{type(agent).__name__}"
        agents.append(f"        {family!r}: {kind}({', '.join(_keywords(own))}),")
    options = {
        **sweep.swept,
        budget.unit: budget.size,
        "runs": comparison.run_numbers.stop,
        "seed": comparison.seed,
        "max_steps": None if comparison.conditions.restarts else budget.max_steps,
        "measure": conditions.measure,
        **({"checkpoints": list(conditions.checkpoints)} if conditions.checkpoints else {}),
        **({"pick_by": comparison.winners and comparison.winners.picked_by} if sweep.swept else {}),
    }
    problem = "problem" if comparison.source is None else repr(comparison.source)
    following = ["    policy=policy,"] if conditions.followed else []
    keywords = (f"    {keyword}," for keyword in _keywords(options))
    return "\n".join(
        ["tdlab.compare(", f"    {problem},", "    {", *agents, "    },", *keywords, *following, ")"]
    )


def _keywords(values: dict[str, Any]) -> list[str]:
    return [f"{name}={as_code(value)}" for name, value in values.items()]


def _figure(caption: str, figure: "Figure") -> str:
    image, words = io.BytesIO(), escape(text_of(caption))
    write_figure(figure, image, "svg", for_browser=True)
    source = f"data:image/svg+xml;base64,{base64.b64encode(image.getvalue()).decode()}"
    return f'<figure><img src="{source}" alt="{words}"><figcaption>{words}</figcaption></figure>'
