"""The valid cases: some come from the library's writer, and the rest are assembled from the specification."""

from pathlib import Path

from . import assembled, examples, recordings, valid_chunks, valid_edits, written


def generate(root: Path) -> None:
    for module in (written, assembled, valid_edits, valid_chunks, recordings, examples):
        for case in module.CASES:
            case(root / case.__name__.replace("_", "-"))
