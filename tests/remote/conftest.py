"""These tests need SeaweedFS, which `tools/test --all` installs. Every request goes to loopback."""

import itertools
import os

import pytest
from loopback import s3
from loopback.proxy import proxying
from support.places import Bucket, Disk

_numbers = itertools.count()


@pytest.fixture(scope="session")
def endpoint(tmp_path_factory):
    with s3.serving(tmp_path_factory.mktemp("s3")) as endpoint:
        yield endpoint


@pytest.fixture
def proxy(endpoint, monkeypatch, tmp_path):
    """All that goes by the environment goes through it."""
    with proxying(endpoint) as proxy:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            monkeypatch.delenv(name)
        for name, value in s3.environment(proxy.endpoint).items():
            monkeypatch.setenv(name, value)
        monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "aws-config"))
        monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "aws-credentials"))
        yield proxy


@pytest.fixture
def bucket(endpoint, proxy):
    return Bucket(endpoint, f"test-{next(_numbers)}")


@pytest.fixture(params=["disk", "s3"])
def place(request, tmp_path, bucket):
    return bucket if request.param == "s3" else Disk(tmp_path / "disk")
