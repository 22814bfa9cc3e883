"""A folder of files with tables that list them, such as an export, Hugging Face's image folder or Kaggle's."""

from collections.abc import Iterator

from recordfmt.convert.common.indexing import file_name_and_label_fields
from recordfmt.convert.formats.listed_folder.exported import ExportedFolder
from recordfmt.convert.formats.listed_folder.listed import ListedFolder
from recordfmt.convert.formats.listed_folder.trial import tables_lead_to_files
from recordfmt.convert.layout.listings.arrange import ListingLayout, find_listings
from recordfmt.convert.layout.listings.recognition import has_listings, is_guess
from recordfmt.convert.layout.tree import Tree
from recordfmt.convert.source import FolderSource, Item, Part, SourceOptions


class ListedFolderSource(FolderSource):
    """Tables whose rows name files in the same folder. Another source reads the tables, and this one adds the files."""

    name = "folder"
    description = "listed"
    takes_encoding = takes_csv_options = takes_key = True

    _folder: ExportedFolder | ListedFolder

    def __init__(self, layout: ListingLayout, options: SourceOptions) -> None:
        if layout.is_export:
            self._folder = exported = ExportedFolder(layout.parts[0], options)
            self.schema, self.parts, self.total = exported.schema, exported.table.parts, exported.table.total
            self.index, self.indexes_scalars = exported.description.indexed, False
            self.metadata = exported.description.metadata
            return
        self._folder = listed = ListedFolder(layout, options)
        self.schema = options.override(listed.attachments.schema())
        self.parts, self.total = listed.parts, listed.total
        file_fields = {one.field.name for one in listed.attachments.fields.values()}
        self.index = [name for name in file_name_and_label_fields(self.schema) if name not in file_fields]
        self.classes, self.dropped, self.reads_files_of = listed.table.classes, listed.table.dropped, options.files
        self.notes, self.warnings, self.revision = listed.notes, listed.warnings, listed.table.revision

    @classmethod
    def recognises(cls, tree: Tree) -> bool:
        return has_listings(tree) and (not is_guess(tree) or tables_lead_to_files(tree))

    @classmethod
    def find_layout(cls, tree: Tree) -> ListingLayout:
        return find_listings(tree)

    def read(self, part: Part) -> Iterator[Item]:
        return self._folder.read(part)
