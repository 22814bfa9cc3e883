"""Folders of files with tables that list them."""

from recordfmt.convert.formats.listed_folder.source import ListedFolderSource

__all__ = ["ListedFolderSource"]
