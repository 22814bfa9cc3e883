"""The `format` package works on bytes alone."""

import ast
from pathlib import Path

import recordfmt.format

FILES_AND_THREADS = ("os", "io", "pathlib", "tempfile", "sqlite3", "concurrent", "recordfmt.storage")
FILES_AND_THREADS += ("recordfmt.runtime.executor", "recordfmt.runtime.serial", "threading.Thread")


def imported_names(module):
    for node in ast.walk(ast.parse(module.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_it_imports_nothing_that_opens_a_file_or_starts_a_thread():
    names = {name for module in Path(recordfmt.format.__file__).parent.rglob("*.py") for name in imported_names(module)}
    assert "msgpack" in names
    assert not [name for name in names if f"{name}.".startswith(tuple(f"{one}." for one in FILES_AND_THREADS))]
