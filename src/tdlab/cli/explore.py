"""`tdlab explore`."""

from typing import Annotated

from typer import Option

from tdlab.cli.messages import tell


def explore(
    port: Annotated[
        int | None, Option(metavar="N", help="The port, on 127.0.0.1. By default, a free one.")
    ] = None,
    no_browser: Annotated[bool, Option("--no-browser", help="Only print the page's address.")] = False,
) -> None:
    """Open an interactive page on which SARSA can be seen at work.

    It needs the explore extra. The page is served to this machine alone, at an address with a secret in it,
    and uses no network. Ctrl-C stops it.

    Examples:
      tdlab explore
      tdlab explore --port 8080 --no-browser
    """
    import threading
    import webbrowser

    from tdlab.explorer.server import serve

    def ready(address: str) -> None:
        tell("The page is at this address. Ctrl-C stops it.")
        print(address, flush=True)
        if not no_browser:
            # Opening some browsers waits until they close.
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()

    serve(port, ready, tell)
