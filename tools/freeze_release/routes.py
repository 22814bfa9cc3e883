"""Ask a running viewer for each of its routes, with each query argument."""

import contextlib
import html
import http.client
import io
import re
import subprocess
import sys
from collections.abc import Iterator
from typing import Any
from urllib.parse import parse_qs, urlsplit

from PIL import Image

from freeze_release import FROZEN

# For each dataset, the URLs to ask for. "compressed" has rows for four pages.
URLS = {
    "compressed": ["/", "/?page=3", "/?record=50", "/?record=999", "/static/style.css", "/static/icon.svg"],
    "samples": [
        "/?where=label+%3D+1",
        "/?and=label+%3D+0&and=weight+%3E+0.5",
        "/?where=len(tokens)+%3C+7&and=label+%3D+0&record=7",
        "/?where=nonsense+%3D+1",
        "/charts",
        "/charts?where=len(tokens)+%3C+7&and=label+%3D+0",
    ],
    "images": ["/picture/small/1/1/0", "/picture/large/2/3/1", "/picture/small/99/1/0"],
}


@contextlib.contextmanager
def _viewer(dataset: str) -> Iterator[int]:
    """Run `recordfmt view` on a free port of the loopback address, and give the port."""
    command = [sys.executable, "-P", "-m", "recordfmt", "view", str(FROZEN / "datasets" / dataset), "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield urlsplit(server.stdout.readline().strip()).port
        finally:
            server.kill()


def _answer(port: int, url: str) -> dict[str, Any]:
    """Return what shows that a URL was understood, and nothing of how the page looks."""
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        connection.request("GET", url)
        response = connection.getresponse()
        body, kind = response.read(), response.headers.get_content_type()
    answer: dict[str, Any] = {"status": response.status, "type": kind}
    if kind in ("image/png", "image/jpeg"):
        answer["size"] = list(Image.open(io.BytesIO(body)).size)
    elif kind == "text/html" and response.status == 200:
        links = [parse_qs(urlsplit(html.unescape(link)).query) for link in re.findall(r'href="(.*?)"', body.decode())]
        answer["linked records"] = sorted({int(row) for link in links for row in link.get("record", ())})
        answer["linked filters"] = sorted({text for link in links for text in link.get("where", ())})
    return answer


def answers(dataset: str) -> dict[str, Any]:
    with _viewer(dataset) as port:
        return {url: _answer(port, url) for url in URLS[dataset]}
