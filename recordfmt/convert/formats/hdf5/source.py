"""HDF5 files as a source."""

from pathlib import Path

from recordfmt.convert.common.binary_files import first_bytes
from recordfmt.convert.formats.arrays.table_source import TableSource
from recordfmt.convert.layout.decision import Layout
from recordfmt.convert.source import SourceOptions
from recordfmt.extras import needs_extra

_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_SIGNATURE_OFFSETS = (0, 512, 1024, 2048)  # a user block, such as MATLAB's header, may come first


class Hdf5Source(TableSource):
    """HDF5 files, whose datasets are named arrays as those of an .npz file are."""

    name = "hdf5"
    aliases = ("h5",)
    description = "HDF5"
    takes_key = True

    def __init__(self, layout: Layout, options: SourceOptions) -> None:
        with needs_extra("hdf5"):
            from recordfmt.convert.formats.hdf5.walking import Walker

        walker = Walker(options.key)
        super().__init__(layout, options, {file: walker.arrays_in(file) for file in layout.files})
        self.notes = [*self.notes, *walker.notes()]
        self.warnings = [*self.warnings, *walker.warnings(self.arrays())]

    @staticmethod
    def reads(file: Path) -> bool:
        if file.suffix.lower() in (".h5", ".hdf5"):
            return True
        head = first_bytes(file, _SIGNATURE_OFFSETS[-1] + len(_SIGNATURE))
        # A tar's first file starts at 512 as well.
        return any(head.startswith(_SIGNATURE, offset) for offset in _SIGNATURE_OFFSETS) and head[257:262] != b"ustar"
