"""recordfmt view, as a process."""

import contextlib
import http.client
import os
import signal
import socket
import subprocess
import sys
from urllib.parse import urlsplit

import pytest
import support

pytestmark = pytest.mark.once
MAIN = "import recordfmt.cli; recordfmt.cli.main()"


def get(port, target, host):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=120)) as connection:
        connection.request("GET", target, headers={"Host": host})
        response = connection.getresponse()
        return response.status, response.headers, response.read()


def test_it_serves_its_own_host_until_interrupted(path):
    command = support.script(MAIN, "view", support.write(path, 3), "--port", 0, "--open")
    environment = os.environ | {"BROWSER": "echo opened %s"}
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, env=environment
    ) as server:
        try:
            url = server.stdout.readline().strip()
            own, port = urlsplit(url).netloc, urlsplit(url).port
            assert url == f"http://127.0.0.1:{port}/"
            assert server.stdout.readline() == f"opened {url}\n"
            status, headers, page = get(port, "/", own)
            assert (status, b"note 1" in page) == (200, True)
            assert headers["Content-Security-Policy"].startswith("default-src 'none';")
            assert get(port, "/static/style.css", f"localhost:{port}")[0] == 200
            for host in ("other.example", f"localhost.other.example:{port}", "192.0.2.1", ""):
                assert {get(port, target, host)[0] for target in ("/", "/static/style.css")} == {400}
            server.send_signal(signal.SIGINT)
            assert (server.communicate(timeout=120), server.returncode) == (("", ""), 0)
        finally:
            server.kill()


def test_mistakes_take_one_line(path, monkeypatch):
    assert support.command("view", path, status=1).count("\n") == 1
    with socket.create_server(("127.0.0.1", 0)) as taken:
        output = support.command("view", support.write(path, 1), "--port", taken.getsockname()[1], status=1)
    assert (output.count("\n"), "already in use" in output) == (1, True)
    monkeypatch.setitem(sys.modules, "waitress", None)
    assert "extra `view`" in support.command("view", path, status=1)
