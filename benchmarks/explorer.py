"""How long the page takes to answer a control, from the key press to the new picture, in Chromium."""

import statistics
import time
from collections.abc import Iterator

from benchmarks.harness import Figure, Yardstick
from tdlab.explorer.scenes import Slider
from tdlab.explorer.topics import VIEWS
from tests.explorer.browser import CHROMIUM, chromium, control, served

ALLOWED = 0.5
"""Seconds."""
MOVES = 3
_NEXT_PICTURE = """() => { window.drawn = new Promise(done => new MutationObserver(
    () => document.querySelector('#answer img').decode().then(done)
).observe(document.querySelector('#answer'), {childList: true})) }"""


def measure(yardstick: Yardstick) -> Iterator[Figure]:
    """Each scene's first slider goes to stops that it has not been at, so that nothing is remembered."""
    if not CHROMIUM:
        return
    with served() as (_, address), chromium() as browser:
        page = browser.new_page(viewport={"width": 1366, "height": 768})
        for view, scenes in enumerate(VIEWS.values(), 1):
            for place, scene in enumerate(scenes, 1):
                if "file" in scene.controls:
                    continue
                page.goto(f"{address}?view={view}&scene={place}")
                page.locator("#answer img").wait_for()
                slider = next(one for one in scene.controls.values() if isinstance(one, Slider))
                key = "ArrowLeft" if slider.stops.index(slider.default) >= MOVES else "ArrowRight"
                timings = []
                for _ in range(MOVES):
                    page.evaluate(_NEXT_PICTURE)
                    began = time.perf_counter()
                    control(page, slider.label).press(key)
                    page.evaluate("() => drawn")
                    timings.append(time.perf_counter() - began)
                taken = statistics.median(timings)
                detail = f"{taken:.2f} s (slowest of {MOVES}: {max(timings):.2f} s), against {ALLOWED} s"
                yield Figure(f"answer to a control in “{scene.title}”", taken / ALLOWED, detail, at_most=1)
