"""MindRecord's classes on top of recordfmt's format, so that a script only has to change its import."""

from recordfmt.mindrecord.readers import FileReader, MindPage
from recordfmt.mindrecord.writer import FileWriter

__all__ = ["FileReader", "FileWriter", "MindPage"]
