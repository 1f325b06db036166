"""The page's whole state: the view, the scene and every control. It lives in the query of the address."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode

from tdlab.explorer.scenes import Choice, Control, File, Scene, Slider, Switch, Text
from tdlab.explorer.topics import VIEWS

MAX_UPLOADS = 20
_uploads: dict[str, File] = {}


def keep_upload(file: File) -> str:
    """A file is too large for an address, which holds this key in its place."""
    key = hashlib.sha256(file.name.encode(errors="replace") + b"\0" + file.contents).hexdigest()[:16]
    _uploads.pop(key, None)
    _uploads[key] = file
    if len(_uploads) > MAX_UPLOADS:
        del _uploads[next(iter(_uploads))]
    return key


@dataclass(frozen=True)
class Address:
    """Such as view=5&scene=2&5.alpha=1. What is missing or makes no sense has its default."""

    query: Mapping[str, str]

    @property
    def view(self) -> int:
        return self._place("view", len(VIEWS))

    @property
    def scenes(self) -> tuple[Scene, ...]:
        return list(VIEWS.values())[self.view - 1]

    @property
    def scene(self) -> Scene:
        return self.scenes[self._place("scene", len(self.scenes)) - 1]

    @property
    def values(self) -> dict[str, Any]:
        """Of the scene's controls."""
        controls = self.scene.controls.items()
        return {name: _value(control, self.query.get(self.key(name))) for name, control in controls}

    def key(self, name: str) -> str:
        """The scenes of a view share the controls that have the same name."""
        return f"{self.view}.{name}"

    def link(self, view: int, scene: int = 1) -> str:
        return "?" + urlencode({**self.query, "view": view, "scene": scene})

    def _place(self, name: str, count: int) -> int:
        return next((place for place in range(1, count + 1) if self.query.get(name) == str(place)), 1)


def _value(control: Control, text: str | None) -> Any:
    if text is None:
        return control.default
    match control:
        case Slider(_, default, stops):
            try:
                return min(stops, key=lambda stop: abs(stop - float(text)))
            except ValueError:
                return default
        case Switch():
            return text == "true"
        case Choice(_, default, options):
            return text if text in options else default
        case Text():
            return text
    return _uploads.get(text)
