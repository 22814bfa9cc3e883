import pytest
import support


@pytest.fixture
def unchanged():
    """Run a command on a dataset, check that it left every file as it was, and return what it printed."""

    def run(name, path, *arguments, status=0):
        def files():
            return {file: file.is_file() and file.read_bytes() for file in path.rglob("*")}

        before = files()
        output = support.command(name, path, *arguments, status=status)
        assert files() == before
        return output

    return run
