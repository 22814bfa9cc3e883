"""The command `view`, which serves the viewer."""

import contextlib
import logging
import socket
import webbrowser

import click

from recordfmt.cli.options import location_of, version_option
from recordfmt.extras import needs_extra
from recordfmt.runtime.executor import Executor


@click.command()
@click.argument("path")
@click.option("--host", default="127.0.0.1", show_default=True, help="Whoever can reach this address sees the data.")
@click.option("--port", type=click.IntRange(0, 65535), default=8642, show_default=True, help="0 takes any free one.")
@click.option("--open", "open_browser", is_flag=True, help="Start a browser.")
@version_option
def view(path: str, host: str, port: int, open_browser: bool, version: int | str | None) -> None:
    """Serve a page for browsing and filtering the records, until Ctrl-C.

    Example: recordfmt view train --open
    """
    with needs_extra("view"):
        import waitress

        from recordfmt.viewer.app import make_app
    app = make_app(location_of(path), host, version)
    is_ipv6 = ":" in host
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if is_ipv6 else socket.AF_INET)
    except (OSError, TypeError) as error:  # TypeError is for a name that cannot be encoded
        why = str(getattr(error, "strerror", error)).split(" (while")[0]
        raise click.ClickException(f"cannot listen on {host!r}, port {port}: {why}; see --host and --port") from None
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # a page's thumbnails always queue
    with listener, contextlib.suppress(KeyboardInterrupt):
        server = waitress.create_server(app, sockets=[listener], threads=16)
        url_host = f"[{host}]" if is_ipv6 else host or "0.0.0.0"
        url = f"http://{url_host}:{listener.getsockname()[1]}/"
        click.echo(url)
        if open_browser:  # on another thread, since a text browser would block until it is closed
            Executor("browser", 1).hand_over(lambda: webbrowser.open(url))
        server.run()
