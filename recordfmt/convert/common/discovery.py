"""Look for the files that belong with a named one, in the same folder."""

from pathlib import Path

from recordfmt.convert.common.binary_files import reading
from recordfmt.display import natural_order


def files_in(folder: Path) -> list[Path]:
    """Return a folder's files that are not hidden, with part-2 before part-10."""
    with reading(folder):
        visible = (file for file in folder.iterdir() if file.is_file() and not file.name.startswith("."))
        return sorted(visible, key=lambda file: natural_order(file.name))
