"""Tell archives, and the files that only describe a dataset, from their names."""

import re
from pathlib import Path

from recordfmt.convert.common.tar_files import TAR_SUFFIXES

_ARCHIVE_SUFFIX = re.compile(f"({'|'.join(map(re.escape, ('.zip', *TAR_SUFFIXES)))})$", re.IGNORECASE)
_DESCRIPTION = re.compile(
    r"(readme|licen[cs]e|citation|md5sums?|sha\d+sums?|sample_?submission)(\.\w+)*|.*\.(md|pdf|html?|py|sh|md5|sha256)",
    re.IGNORECASE,
)


def is_archive(path: Path) -> bool:
    """Return whether a file is named as a zip or a tar. Formats that are zips inside, such as .npz, are not."""
    return bool(_ARCHIVE_SUFFIX.search(path.name))


def is_zip(path: Path) -> bool:
    return path.suffix.lower() == ".zip"


def archive_stem(path: Path) -> str:
    """Return the name of the folder that an archive stands for: "photos" for photos.tar.gz."""
    return _ARCHIVE_SUFFIX.sub("", path.name).strip(".") or "archive"


def is_document(path: Path) -> bool:
    """Return whether a file is one that comes with a dataset and holds none of it, such as README.txt."""
    return bool(_DESCRIPTION.fullmatch(path.name))
