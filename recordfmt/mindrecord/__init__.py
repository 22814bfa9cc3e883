"""MindRecord's classes over recordfmt's format, so that a script moves by changing its import."""

from recordfmt.mindrecord.readers import FileReader, MindPage
from recordfmt.mindrecord.writer import FileWriter

__all__ = ["FileReader", "FileWriter", "MindPage"]
