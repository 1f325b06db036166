"""The page as HTML. Only the project's own words pass through Markdown; all else is escaped."""

import json
from base64 import b64encode
from collections.abc import Iterable
from functools import cache
from html import escape
from typing import Any

from latex2mathml.converter import convert
from markdown_it import MarkdownIt

from tdlab.explorer.address import Address
from tdlab.explorer.scenes import Answer, Choice, Slider, Switch, Text, Upload
from tdlab.explorer.topics import VIEWS
from tdlab.views.render.document import Report
from tdlab.views.render.html import as_html

_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title} - tdlab</title>
<link rel="icon" href="data:,">
<link rel="stylesheet" href="page.css">
<script type="module" src="page.js"></script>
<header><strong>tdlab</strong><nav aria-label="Views">{views}</nav></header>
<main>
{heading}
<div class="words">{words}<div class="equations">{equations}</div></div>
<form autocomplete="off">{controls}</form>
<noscript><p class="error">This page needs JavaScript; allow it for this address.</p></noscript>
<p id="stopped" class="error" role="alert" hidden>The server has stopped, so there are no numbers for these
settings. Run <code>tdlab explore</code> again, and open the address that it prints.</p>
<div id="answer" aria-busy="true"></div>
<section id="command" hidden>
<h3>The same numbers, from a terminal</h3><button type="button">Copy the command</button>
<span role="status"></span><pre></pre>
</section>
</main>
"""


def frame(address: Address) -> str:
    """All but the answer, which the script asks for whenever the address changes."""
    scene = address.scene
    views = ((name, address.link(view), view == address.view) for view, name in enumerate(VIEWS, 1))
    heading = f"<h1>{escape(scene.title)}</h1>"
    if len(address.scenes) > 1:
        scenes = enumerate(address.scenes, 1)
        links = _links((one.title, address.link(address.view, at), one is scene) for at, one in scenes)
        heading = f'<div class="unseen">{heading}</div><nav aria-label="Scenes">{links}</nav>'
    return _PAGE.format(
        title=escape(scene.title),
        views=_links(views),
        heading=heading,
        words=MarkdownIt().render(scene.words),
        equations="".join(map(_mathml, scene.equations)),
        controls="".join(_control(address, name, value) for name, value in address.values.items()),
    )


def answer_html(address: Address, answer: Answer, svg: bytes) -> str:
    sentence = f'<p class="sentence">{escape(answer.sentence)}</p>' if answer.sentence else ""
    picture = f'<img alt="The figure for: {address.scene.title}" src="data:image/svg+xml;base64,'
    picture = f'{picture}{b64encode(svg).decode()}">' if svg else ""
    query = escape(address.link(address.view, address.scenes.index(address.scene) + 1))
    files = [*answer.downloads, *(["figure.svg"] if svg else [])]
    links = " ".join(f'<a href="download/{name}{query}" download>{name}</a>' for name in files)
    numbers = as_html(Report("", answer.sections)) + (
        f'<p class="files">Download {links}</p>' if files else ""
    )
    return f'{sentence}{picture}<div class="numbers">{numbers}</div>'


def error_html(message: str) -> str:
    return f'<p class="error" role="alert">{escape(message)}</p>'


def _links(links: Iterable[tuple[str, str, bool]]) -> str:
    return "".join(
        f'<a href="{escape(target)}"{" aria-current=page" if current else ""}>{escape(name)}</a>'
        for name, target, current in links
    )


@cache
def _mathml(latex: str) -> str:
    return str(convert(latex.replace("'", r"\text{′}"), display="block"))  # few fonts can raise a prime


def _control(address: Address, name: str, value: Any) -> str:
    """Each is one of the browser's own, which the keyboard and screen readers know."""
    control, key = address.scene.controls[name], address.key(name)
    named, label = f'id="{key}" name="{key}"', f'<label for="{key}">{escape(control.label)}</label>'
    match control:
        case Slider(_, _, stops):
            texts = [f"{stop:g}" for stop in stops]
            place = list(stops).index(value)
            field = (
                f'<input type="range" {named} max="{len(stops) - 1}" value="{place}" '
                f"aria-valuetext=\"{texts[place]}\" data-stops='{json.dumps(texts)}'>"
                f'<span class="stop" aria-hidden="true">{texts[place]}</span>'
            )
        case Switch(_, _, overrides):
            keys = json.dumps([*map(address.key, overrides)])
            field = f"<input type=\"checkbox\" {named} data-overrides='{keys}'{' checked' if value else ''}>"
        case Choice(_, _, options):
            listed = (
                f"<option{' selected' if one == value else ''}>{escape(one)}</option>" for one in options
            )
            field = f"<select {named}>{''.join(listed)}</select>"
        case Text(_, _, 1):
            field = f'<input type="text" {named} value="{escape(value)}" maxlength="1000" spellcheck="false">'
        case Text(_, _, lines):
            look = f'rows="{lines}" maxlength="20000" wrap="off" spellcheck="false"'
            return f'<div class="tall">{label}<textarea {named} {look}>\n{escape(value)}</textarea></div>'
        case Upload(_, suffixes, _):
            field = (
                f'<input type="file" {named} accept="{",".join(suffixes)}">'
                f'<span class="chosen">{escape(value.name) if value else ""}</span>'
            )
    return f'<div>{label}<div class="field">{field}</div></div>'
