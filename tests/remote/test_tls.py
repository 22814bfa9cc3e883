"""HTTPS, with a certificate of our own."""

import os
import ssl
import subprocess
import threading

import pytest
from loopback.proxy import Proxy
from support import ids, write

import recordfmt as rf
from recordfmt.convert import convert


@pytest.fixture
def secure(endpoint, proxy, tmp_path):
    """The store's endpoint over TLS. Its certificate is `own.pem`."""
    certificate, key = tmp_path / "own.pem", tmp_path / "own.key"
    command = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=loopback -addext subjectAltName=IP:127.0.0.1"
    command += " -addext basicConstraints=critical,CA:false -config /dev/null"
    subprocess.run([*command.split(), "-out", certificate, "-keyout", key], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    with Proxy(endpoint, 0) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server.endpoint.replace("http:", "https:")
        server.shutdown()


@pytest.mark.parametrize("form", [os.fspath, lambda path: path, lambda path: path.read_text()])
def test_a_certificate_as_a_file_or_as_text(bucket, secure, tmp_path, form):
    trust = {"root_certificate": form(tmp_path / "own.pem")}
    write(bucket / "data", 3, storage_options=trust | {"endpoint": secure})
    assert ids(rf.open((bucket / "data").replace("s3:/", secure), storage_options=trust)) == [0, 1, 2]


def test_a_certificate_that_is_not_trusted(secure):
    with pytest.raises(rf.StorageError, match="certificate is not trusted.*root_certificate"):
        rf.open(f"{secure}/bucket/data", storage_options={"max_retries": 0})


def test_a_source_over_https(bucket, secure, tmp_path, path):
    url = bucket.lay_out({"t.csv": b"n\n1\n"}).replace("s3:/", secure) + "/t.csv"
    with pytest.raises(rf.StorageError, match="no trusted TLS connection.*root_certificate"):
        convert(url, path)
    assert convert(url, path, source_options={"root_certificate": tmp_path / "own.pem"}).rows == 1
