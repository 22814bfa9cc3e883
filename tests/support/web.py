"""A web server on loopback whose answers a test sets, and a stand-in for the Hugging Face Hub on top of it."""

import contextlib
import hashlib
import json
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, quote, unquote


@dataclass
class Page:
    """An answer. `framing` is "length", "chunks" or "none", and each of `cuts` ends one answer after so many bytes."""

    body: bytes = b""
    headers: dict = field(default_factory=dict)
    status: int = 200
    framing: str = "length"
    cuts: list = field(default_factory=list)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        form = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        self.server.requests.append((self.command, self.path, self.headers))
        page = self.server.pages.get(self.path) or self.server.pages.get(self.path.partition("?")[0], Page(status=404))
        page = page(parse_qs(form)) if callable(page) else page
        status, body, headers = page.status, page.body, {"Connection": "close", **page.headers}
        if "Range" in self.headers and self.headers.get("If-Range") == headers.get("ETag"):
            start = int(self.headers["Range"].removeprefix("bytes=").removesuffix("-"))
            status, headers["Content-Range"] = 206, f"bytes {start}-{len(body) - 1}/{len(body)}"
            body = body[start:]
        if page.framing == "length":
            headers["Content-Length"] = len(body)
        elif page.framing == "chunks":
            headers["Transfer-Encoding"], body = "chunked", b"%x\r\n%b\r\n0\r\n\r\n" % (len(body), body)
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            with contextlib.suppress(ConnectionError):  # a client may want only the headers
                self.wfile.write(body[: page.cuts.pop(0)] if page.cuts else body)

    do_HEAD = do_POST = do_GET

    def log_message(self, *arguments):
        pass


@contextlib.contextmanager
def serving():
    """Gives a server with `url`, `pages` by their paths, and the `requests` so far."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.url, server.pages, server.requests = f"http://127.0.0.1:{server.server_port}", {}, []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def publish_on_hub(server, repository, files, revision=None):
    """Answers the requests with which huggingface_hub lists and downloads one revision of a dataset."""
    commit, api = hashlib.sha1(repr(files).encode()).hexdigest(), f"/api/datasets/{repository}"
    entries = {
        name: {"type": "file", "path": name, "size": len(data), "oid": hashlib.sha1(data).hexdigest()}
        for name, data in files.items()
    }
    folders = {name.rpartition("/")[0] for name in files} - {""}
    entries |= {name: {"type": "directory", "path": name, "oid": commit} for name in folders}

    def as_json(value):
        return Page(json.dumps(value).encode())

    described = as_json({"id": repository, "sha": commit})
    server.pages[f"{api}/revision/{quote(revision, safe='')}" if revision else api] = described
    server.pages[f"{api}/paths-info/{commit}"] = lambda form: as_json(
        [entries[name] for name in map(unquote, form["paths"]) if name in entries]
    )
    server.pages[f"{api}/tree/{commit}"] = as_json(list(entries.values()))
    for folder in folders:
        below = [entry for name, entry in entries.items() if name.startswith(f"{folder}/")]
        server.pages[f"{api}/tree/{commit}/{quote(folder, safe='')}"] = as_json(below)
    for name, data in files.items():
        headers = {"ETag": f'"{entries[name]["oid"]}"', "X-Repo-Commit": commit}
        server.pages[f"/datasets/{repository}/resolve/{commit}/{quote(name)}"] = Page(data, headers)
