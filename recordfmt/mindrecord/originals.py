"""Recognise files in MindRecord's own format, which may be left from a script's runs with MindSpore."""

from pathlib import Path

from recordfmt.errors import ArgumentError


def refuse_original(path: Path) -> None:
    """Raise `ArgumentError` if the path is a file that MindSpore wrote."""
    if not path.is_file() or path.suffix == ".rec":
        return
    from recordfmt.convert.formats.mindrecord.source import MindRecordSource
    from recordfmt.convert.layout.file_sets import is_read_by

    if is_read_by(MindRecordSource.reads, path):
        raise ArgumentError(
            f"{path} is a file in MindRecord's own format, which these classes neither read nor replace; "
            "`recordfmt convert SOURCE DEST` makes a dataset of it, or else move it away"
        )
