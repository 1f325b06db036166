"""Serving the page to this machine alone."""

import gc
import os
import secrets
import socket
from collections.abc import Callable
from contextlib import suppress
from importlib.util import find_spec

from tdlab.errors import InputError, check_count

HOST = "127.0.0.1"


def listen(port: int | None) -> socket.socket:
    """On a free port, unless one is asked for."""
    number = 0 if port is None else check_count("--port", port, high=65_535)
    try:
        return socket.create_server((HOST, number))
    except OSError as error:
        raise InputError(
            f"port {number} cannot be used ({os.strerror(error.errno or 0)}); give another --port, "
            "or leave it out to get a free one."
        ) from None


def warm_up(tell: Callable[[str], None]) -> None:
    """Compile and draw everything once, so that no control has to wait for it."""
    from tdlab.explorer.drawing import as_svg
    from tdlab.explorer.topics import VIEWS

    for name, scenes in VIEWS.items():
        tell(f"  {name}")
        for scene in scenes:
            for settings in scene.also_warm:
                scene.answer(**settings)
            if figure := scene.answer().figure:
                as_svg(figure)


def serve(port: int | None, ready: Callable[[str], None], tell: Callable[[str], None]) -> None:
    """Call `ready` with the page's address, and serve it until Ctrl-C."""
    if missing := [name for name in ("latex2mathml", "starlette", "uvicorn") if find_spec(name) is None]:
        raise InputError(
            f"explore needs {missing[0]}, which is not installed; in your clone of tdlab, run: "
            'pip install ".[explore]"'
        )
    with listen(port) as listener:
        import uvicorn

        from tdlab.explorer.app import application

        tell("Preparing the views. The first time, this compiles them and takes a minute or so.")
        warm_up(tell)
        # Otherwise the collector now and then walks all of Numba's objects while a control waits.
        gc.collect()
        gc.freeze()
        # Other users and other sites can reach a local port, so the page is under a path that they cannot
        # guess. Unlike a cookie, a path is not sent to other ports, nor added to another site's requests.
        path = f"/{secrets.token_urlsafe(24)}"
        config = uvicorn.Config(
            application(path),
            log_level="warning",
            lifespan="off",
            timeout_graceful_shutdown=2,
            http="h11",
            h11_max_incomplete_event_size=1_000_000,  # the address may hold a whole map
        )
        ready(f"http://{HOST}:{listener.getsockname()[1]}{path}/")
        with suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])
