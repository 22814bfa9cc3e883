import pytest
from freeze_release import release


@pytest.fixture(scope="session")
def release1(tmp_path_factory):
    """Release 1 itself, whose `call` runs a function in a process that imports it."""
    return release.unpack(tmp_path_factory.mktemp("release1"))
