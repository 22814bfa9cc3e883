"""Read a folder by the tables that list its files, with the splits of the tables or else of the files."""

import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from recordfmt.convert.attaching.attachments import Attachments, Row
from recordfmt.convert.attaching.file_index import ListedSet
from recordfmt.convert.attaching.finding import FileSearch
from recordfmt.convert.attaching.source import unread_files_notes
from recordfmt.convert.common.listed_files import is_trifle
from recordfmt.convert.common.notes import Tally
from recordfmt.convert.common.suffixes import format_suffix, medium_of
from recordfmt.convert.formats.listed_folder.tables import choose_columns, open_tables
from recordfmt.convert.layout.listings.arrange import ListingLayout
from recordfmt.convert.layout.listings.file_splits import are_train_and_test, split_of
from recordfmt.convert.layout.splits import split_order
from recordfmt.convert.layout.table_heads import TABLE_SUFFIXES
from recordfmt.convert.source import Item, Part, SourceOptions
from recordfmt.display import counted

_MAX_ILLUSTRATIONS = 5  # pictures beside sounds, say, which are then a README's


class ListedFolder:
    """The rows of a folder's tables with their files. It adds the files that no row lists to the layout's `left_out`.

    Attributes:
        table: The reader of the tables.
        attachments: Their files.
        parts: The tables. One whose files lie in several splits comes once for each.
        total: The number of rows.
        notes: Sentences for the user.
        warnings: Likewise, about what is almost surely wrong.
    """

    def __init__(self, layout: ListingLayout, options: SourceOptions) -> None:
        self._tree = tree = layout.tree
        self._root_prefixes = tuple(os.path.join(os.path.abspath(root), "") for root in tree.roots)
        # --include may pick only tables, and then says nothing of their files.
        self._includes_files = bool(tree.options.include) and any(map(medium_of, tree.sample))
        self.table = open_tables(layout, options)
        search = FileSearch(tree, options.files)
        columns = choose_columns(self.table, layout, search)
        self.attachments = Attachments(self.table, columns, search, options.chunked)

        listed, unwanted = ListedSet(), 0
        suffixes: set[str] = set()
        rows: Counter[tuple[Part, str | None]] = Counter()  # by their table and the split of their files
        unplaced: Counter[Part] = Counter()  # bad rows with no file to tell a split
        fileless = Tally("rows that name no file are kept, with None for it")
        for part, row in self.attachments.survey(options.types, listed):
            suffixes.update(map(format_suffix, row.all_files()))
            if not self._is_wanted(part, row):
                unwanted += 1
            elif row.problems and not row.all_files():
                unplaced[part] += 1
            else:
                rows[part, self._split_of_files(row)] += 1
                if all(files is None for files in row.files.values()):
                    fileless.add(row.place)
        self.total = rows.total() + unplaced.total()
        self._origins = self._divide(list(rows))
        self.parts = sorted(self._origins, key=lambda part: split_order(part.split))

        others = [name for name in self.table.schema if name not in columns]
        self.notes = [*self.table.notes, *self.attachments.notes, *unread_files_notes(self.table, others)]
        self.notes += fileless.notes()
        if unwanted:
            self.notes.append(f"left out {counted(unwanted, 'row')} for files that a pattern keeps out")
        self.warnings = [*self.table.warnings, *self.attachments.warnings, *_crossed_splits_warnings(list(rows))]
        self._report_unlisted(layout, listed, suffixes, {split for part, own in rows for split in (part.split, own)})

    def read(self, part: Part) -> Iterator[Item]:
        origin = self._origins[part]
        siblings = [other for other in self.parts if self._origins[other] == origin]
        for row in self.attachments.rows(origin):
            if len(siblings) > 1:
                is_unplaced = row.problems and not row.all_files()
                split = self._split_of_row(origin, self._split_of_files(row))
                if part.split != (siblings[0].split if is_unplaced else split):
                    continue
            if self._is_wanted(origin, row):
                yield self.attachments.item(row)

    def _split_of_row(self, table: Part, split_of_files: str | None) -> str | None:
        """Return the split of a row's table or else of its files. Of two from `--split`, the one given first counts."""
        given = (split for split in self._tree.options.splits if split in (table.split, split_of_files))
        return next(given, table.split or split_of_files)

    def _split_of_files(self, row: Row) -> str | None:
        files = row.all_files()
        is_in_tree = files and str(files[0]).startswith(self._root_prefixes)  # as a folder of --files need not be
        return split_of(self._tree, files[0]) if is_in_tree else None

    def _is_wanted(self, part: Part, row: Row) -> bool:
        """Return whether the user's patterns let a row's files through."""
        options, files = self._tree.options, row.all_files()
        if any(self._tree.matches(pattern, file) for pattern in options.exclude for file in files):
            return False
        if self._includes_files and not all(map(self._tree.is_selected, files)):
            return False
        return not (options.splits and files and part.split is None and self._split_of_files(row) is None)

    def _divide(self, places: list[tuple[Part, str | None]]) -> dict[Part, Part]:
        """Return the parts to read, each with its table's, given the splits in which each table's files lie."""
        options = self._tree.options
        has_splits = len({part.split or split for part, split in places} - {None}) > 1
        has_own_field = "split" in self.table.schema and not any(part.split for part in self.table.parts)
        divides = options.splits or (has_splits and options.finds_splits and not has_own_field)
        origins = {}
        if divides and not options.as_release_1:
            origins = {part._replace(split=self._split_of_row(part, split)): part for part, split in places}
        divided = set(origins.values())
        return origins | {part: part for part in self.table.parts if part not in divided}

    def _report_unlisted(
        self, layout: ListingLayout, listed: ListedSet, suffixes: set[str], splits: set[str | None]
    ) -> None:
        """Count the files that are neither a table nor in one, given the endings and splits of those that are."""
        tree, left_out = self._tree, layout.left_out
        known = {*layout.files, *left_out.first_paths}

        def is_sample(file: Path) -> bool:
            return format_suffix(file) in suffixes or medium_of(file) is not None

        media = {medium_of(Path(f"file{suffix}")) for suffix in suffixes}
        samples = unlisted = others = of_other_media = 0
        for file in tree.files(left_out=left_out):
            if file not in known:
                is_unlisted = file not in listed
                samples += is_sample(file)
                unlisted += is_unlisted and is_sample(file) and split_of(tree, file) in {None, *splits}
                others += is_unlisted
                of_other_media += is_unlisted and medium_of(file) not in {None, *media}
        illustrations = of_other_media if of_other_media <= _MAX_ILLUSTRATIONS else 0
        # The words hold the counts, so the files are named in a second walk.
        unlisted_words = f"files that no row lists, as there are {counted(self.total, 'row')} for {samples:,} files"
        if any(map(medium_of, tree.sample)):
            unlisted_words += "; --from images converts the files without the table"
        for file in tree.files() if others else ():
            if file in known or file in listed:
                continue
            split = split_of(tree, file, by_file_name=not is_sample(file))
            is_of_other_split = split is not None and split not in splits
            if is_sample(file) and is_of_other_split:
                words = f"the files of the split {split}, which no table lists; their folder converts by itself"
                left_out.add(file, words, is_doubtful=True)
            elif is_sample(file):
                left_out.add(file, unlisted_words, is_doubtful=not is_trifle(unlisted - illustrations, samples))
            elif is_of_other_split and format_suffix(file) in TABLE_SUFFIXES:
                left_out.add(file, "tables that are named as splits but list no files here", is_doubtful=True)
            else:
                left_out.add(file, "other files")


def _crossed_splits_warnings(places: list[tuple[Part, str | None]]) -> list[str]:
    """Return a warning for each table whose files lie on the other side of the line between training and testing."""
    return [
        f"{part.path} is of the split {part.split}, but files that it lists are in the folder of {split}"
        for part, split in places
        if are_train_and_test(part.split, split)
    ]
