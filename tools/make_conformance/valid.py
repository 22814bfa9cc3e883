"""The valid cases: some come from the library's writer, and the rest are assembled from the specification."""

from pathlib import Path

from . import assembled, examples, valid_edits, written


def generate(root: Path) -> None:
    for case in (*written.CASES, *assembled.CASES, *valid_edits.CASES, *examples.CASES):
        case(root / case.__name__.replace("_", "-"))
