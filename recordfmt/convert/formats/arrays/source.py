"""NumPy's .npy and .npz files as a source."""

from pathlib import Path

from recordfmt.convert.common.binary_files import first_bytes
from recordfmt.convert.formats.arrays.array_file import ArrayFile, open_npz
from recordfmt.convert.formats.arrays.table_source import TableSource
from recordfmt.convert.layout.arrays.arranging import split_containers
from recordfmt.convert.layout.arrays.plan import Array, OpenFiles
from recordfmt.convert.layout.decision import Layout
from recordfmt.convert.source import SourceOptions


class ArraysSource(TableSource):
    """NumPy files: an .npy file is one array, and an .npz file is a zip archive of named ones."""

    name = "npy"
    description = ".npy or .npz"
    has_own_splits = True  # train_mask.npy is a field

    def __init__(self, layout: Layout, options: SourceOptions) -> None:
        archives = {file for file in layout.files if first_bytes(file, 2) == b"PK"}
        split_containers(layout, archives)
        super().__init__(layout, options, {file: _arrays_in(file, file in archives) for file in layout.files})
        if 0 < len(archives) < len(layout.files):
            self.revision = ".npy before .npz"

    @staticmethod
    def reads(file: Path) -> bool:
        return file.suffix.lower() in (".npy", ".npz") or first_bytes(file, 6) == b"\x93NUMPY"


def _arrays_in(path: Path, is_archive: bool) -> list[Array]:
    with OpenFiles() as files:
        if not is_archive:
            return [ArrayFile(files, path)]
        return [ArrayFile(files, path, member) for member in files.get(path, open_npz).infolist()]
