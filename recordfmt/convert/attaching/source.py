"""Any source with the files that `--files` asks for."""

import os
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from recordfmt.convert.attaching.attachments import Attachments, sample_names, table_options
from recordfmt.convert.attaching.file_index import ListedSet
from recordfmt.convert.attaching.finding import FileSearch
from recordfmt.convert.attaching.left_out import recount_left_out
from recordfmt.convert.common.listed_files import ListedFiles, is_trifle
from recordfmt.convert.common.notes import Tally
from recordfmt.convert.common.suffixes import medium_of
from recordfmt.convert.layout.decision import Layout
from recordfmt.convert.layout.options import LayoutOptions
from recordfmt.convert.layout.tree import Tree
from recordfmt.convert.source import Item, Part, Source, SourceOptions

_ROWS_TO_TRY = 5
_NEIGHBOURS_TO_TRY = 200


def open_with_files(kind: type[Source], layout: Layout, options: SourceOptions) -> Source:
    """Open a layout with a reader, and add a field for each column in `options.files`."""
    source = kind(layout, table_options(options, options.files) if kind.is_table else options)
    if columns := [column for column in options.files if column not in source.reads_files_of]:
        return AttachedSource(source, columns, layout, options)
    if kind.is_table and not options.files:
        layout.notes += unread_files_notes(source, [name for name in source.schema if name not in options.drop])
    return source


def unread_files_notes(table: Source, columns: Sequence[str]) -> list[str]:
    """Return a note for each of these columns whose first cells are files beside the table, or one folder down."""
    stored = {f"{name}_path" for name in table.schema}  # which only tell where a field's content came from
    texts = [column for column in columns if table.schema[column].startswith("string") and column not in stored]
    if not texts or not table.parts:
        return []
    folder, notes = table.parts[0].path.parent, []
    for column, names in sample_names(table, table.parts[0], texts, _ROWS_TO_TRY).items():
        if not names or not all(os.path.splitext(name)[1][1:].isalnum() for name in names):
            continue
        places = [folder]
        if all(medium_of(Path(name)) for name in names):
            places += sorted(path for path in islice(folder.iterdir(), _NEIGHBOURS_TO_TRY) if path.is_dir())
        if all(map(ListedFiles(places).find, names)):
            notes.append(f"the column {column!r} names files, which were not stored; --files {column} stores them")
    return notes


class AttachedSource(Source):
    """Another source's rows, with the content of the files that some of its columns name."""

    def __init__(self, table: Source, columns: Sequence[str], layout: Layout, options: SourceOptions) -> None:
        search = FileSearch(Tree(layout.roots, LayoutOptions()), options.files)
        self._attachments = attachments = Attachments(table, columns, search, options.chunked)
        listed = ListedSet()
        rows = attachments.survey(options.types, listed)
        neighbourhoods = {(file.parent, file.suffix) for _, row in rows for file in row.all_files()}
        unlisted = Tally("left out files that no row lists", _unlisted(neighbourhoods, listed))
        recount_left_out(layout, type(table), listed)

        vars(self)["name"] = table.name  # which is otherwise the class's
        self.schema = options.override(attachments.schema())
        self.index = [attachments.path_field(name) for name in table.index]
        self.parts, self.total, self.indexes_scalars = table.parts, table.total, table.indexes_scalars
        self.metadata, self.classes = table.metadata, table.classes
        self.companions, self.dropped = table.companions, table.dropped
        self.revision = table.revision + listed.fingerprint()  # since the files may lie outside the sources
        self.notes, self.warnings = [*table.notes, *attachments.notes], [*table.warnings, *attachments.warnings]
        if is_trifle(unlisted.count, unlisted.count + len(listed)):
            self.notes = [*self.notes, *unlisted.notes()]
        else:
            self.warnings = [*self.warnings, *unlisted.notes()]

    def read(self, part: Part) -> Iterator[Item]:
        return map(self._attachments.item, self._attachments.rows(part))


def _unlisted(neighbourhoods: set[tuple[Path, str]], listed: ListedSet) -> Iterator[Path]:
    """Yield the files that no row lists, among those with the folder and the ending of one that a row does list."""
    folders = sorted({folder for folder, _ in neighbourhoods})
    tree = Tree(folders, LayoutOptions())
    for folder in folders:
        for file in tree.listing(folder).files:
            if (folder, file.suffix) in neighbourhoods and file not in listed:
                yield file
