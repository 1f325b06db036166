"""Scenes as marimo elements. Only the project's own words pass through Markdown; all else is escaped."""

from base64 import b64encode
from collections.abc import Mapping, Sequence
from html import escape
from typing import Any

import marimo as mo

from tdlab.errors import InputError
from tdlab.explorer.drawing import as_svg
from tdlab.explorer.scenes import ONE_AT_A_TIME, Choice, Control, File, Scene, Slider, Switch, Text, Upload
from tdlab.views.render.document import Report
from tdlab.views.render.html import as_html

MOST_BUTTONS = 4
"""A choice among more options than this is a menu."""


def tabs(titles: Sequence[str]) -> mo.ui.tabs:
    return mo.ui.tabs(dict.fromkeys(titles, ""))


def _box(kind: str, *parts: object) -> str:
    return f'<div class="tdlab-{kind}">{"".join(getattr(part, "text", str(part)) for part in parts)}</div>'


def view_bar(views: mo.ui.tabs) -> mo.Html:
    return mo.Html(_box("views", "<strong>tdlab</strong>", views))


def heading(scenes: Sequence[Scene], chooser: mo.ui.tabs) -> mo.Html:
    return mo.Html(_box("heading", chooser if len(scenes) > 1 else f"<h1>{escape(scenes[0].title)}</h1>"))


def widgets(scene: Scene) -> mo.ui.dictionary:
    return mo.ui.dictionary({name: _widget(control) for name, control in scene.controls.items()})


def _widget(control: Control) -> Any:
    match control:
        case Slider(_, default, stops):
            return mo.ui.slider(steps=list(stops), value=default, show_value=True)
        case Switch(_, on):
            return mo.ui.switch(on)
        case Choice(_, chosen, options) if len(options) <= MOST_BUTTONS:
            return mo.ui.radio(list(options), chosen, inline=True)
        case Choice(_, chosen, options):
            return mo.ui.dropdown(list(options), chosen, allow_select_none=False)
        case Text(_, text, 1):
            return mo.ui.text(text)
        case Text(_, text, lines):
            return mo.ui.text_area(text, rows=lines)
        case Upload(_, suffixes, _):
            return mo.ui.file(list(suffixes), label="Browse")


def introduction(scene: Scene, controls: mo.ui.dictionary) -> mo.Html:
    shown = {name: widget.text for name, widget in controls.items()}
    labelled = [
        f'<div role="group" aria-label="{control.label}">{_box("label", control.label)}{shown[name]}</div>'
        for name, control in scene.controls.items()
    ]
    tall = [isinstance(control, Text) and control.lines > 1 for control in scene.controls.values()]
    beside = [box for box, is_tall in zip(labelled, tall, strict=True) if is_tall]
    row = _box("row", *(box for box in labelled if box not in beside))
    words = _box("words", mo.md(scene.words), mo.md(f"$${scene.equation}$$"))
    return mo.Html(words + _box("controls", *beside, row))


def outcome(scene: Scene, values: Mapping[str, Any]) -> mo.Html:
    """The picture and the numbers for these values of the controls, or what is wrong with them."""
    given = {name: _plain(scene.controls[name], value) for name, value in values.items()}
    try:
        with ONE_AT_A_TIME:
            answer = scene.answer(**given)
            svg = b64encode(as_svg(answer.figure)).decode() if answer.figure else ""
    except InputError as error:
        return mo.Html(f'<div class="tdlab-error" role="alert">{escape(str(error))}</div>')
    picture = (
        f'<img alt="The figure for: {scene.title}" src="data:image/svg+xml;base64,{svg}">' if svg else ""
    )
    numbers = as_html(Report("", answer.sections))
    if answer.command:
        # marimo gives this class a button that copies.
        code = f'<div class="codehilite"><pre>{escape(answer.command)}</pre></div>'
        numbers += _box("command", "<h3>The same numbers, from a terminal</h3>", code)
    return mo.Html(_box("answer", picture, _box("numbers", numbers)))


def _plain(control: Control, value: Any) -> Any:
    if isinstance(control, Upload):
        return File(value[0].name, value[0].contents) if value else None
    if isinstance(control, Slider):
        # The browser sends 1.0 as 1, and a count must stay whole.
        return min(control.stops, key=lambda stop: abs(stop - value))
    return value
