"""What the server answers. It holds the uploaded files; all other state is in the address."""

import threading
from pathlib import Path

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import FileResponse, HTMLResponse, JSONResponse, PlainTextResponse, Response
from starlette.routing import Mount, Route

from tdlab.errors import InputError
from tdlab.explorer import page
from tdlab.explorer.address import Address, keep_upload
from tdlab.explorer.drawing import as_svg
from tdlab.explorer.scenes import MAX_BYTES, File

_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; style-src 'self' 'unsafe-inline'",
    "Referrer-Policy": "no-referrer",
}
_ONE_AT_A_TIME = threading.Lock()
"""Each request has a thread, and Matplotlib is not safe across threads."""


def application(path: str) -> Starlette:
    """Everything lies under `path`."""
    routes = [
        Route("/", _frame),
        Route("/page.css", FileResponse(Path(__file__).with_name("page.css"))),
        Route("/page.js", FileResponse(Path(__file__).with_name("page.js"), media_type="text/javascript")),
        Route("/answer/{layout}", _answer),
        Route("/download/{name}", _download),
        Route("/upload", _upload, methods=["POST"]),
    ]
    return Starlette(routes=[Mount(path, routes=routes)])


def _frame(request: Request) -> Response:
    return HTMLResponse(page.frame(Address(request.query_params)), headers=_HEADERS)


def _answer(request: Request) -> Response:
    address = Address(request.query_params)
    try:
        with _ONE_AT_A_TIME:
            answer = address.scene.answer(**address.values)
            svg = as_svg(answer.figure, request.path_params["layout"] == "narrow") if answer.figure else b""
    except InputError as error:
        return JSONResponse({"html": page.error_html(str(error)), "command": ""})
    return JSONResponse({"html": page.answer_html(address, answer, svg), "command": answer.command})


def _download(request: Request) -> Response:
    address, name = Address(request.query_params), request.path_params["name"]
    try:
        with _ONE_AT_A_TIME:
            answer = address.scene.answer(**address.values)
            if name == "figure.svg" and answer.figure:
                content: str | bytes = as_svg(answer.figure)
            elif name in answer.downloads:
                content = answer.downloads[name]()
            else:
                raise InputError("there is no such file for these settings.")
    except InputError as error:
        return PlainTextResponse(str(error), 404)
    return Response(content, 200, {"Content-Disposition": f"attachment; filename={name}"})


async def _upload(request: Request) -> Response:
    contents = bytearray()
    async for chunk in request.stream():
        contents += chunk[: MAX_BYTES + 1 - len(contents)]  # enough for the scene to refuse it
    return PlainTextResponse(keep_upload(File(request.query_params.get("name", ""), bytes(contents))))
