"""MindRecord's classes on top of recordfmt's format, so that a script only has to change its import."""

from typing import NoReturn

from recordfmt import errors
from recordfmt.mindrecord.readers import FileReader, MindPage
from recordfmt.mindrecord.replacements import replacement_for
from recordfmt.mindrecord.status import FAILED, SUCCESS
from recordfmt.mindrecord.writer import FileWriter

# MindRecord's exceptions, as names for the errors that the same mistakes raise here.
MindRecordException = errors.Error
ParamTypeError = errors.ArgumentTypeError
ParamValueError = errors.ArgumentError
MRMInvalidSchemaError = MRMDefineIndexError = MRMDefineCategoryError = errors.SchemaError

__all__ = [
    "FAILED",
    "SUCCESS",
    "FileReader",
    "FileWriter",
    "MRMDefineCategoryError",
    "MRMDefineIndexError",
    "MRMInvalidSchemaError",
    "MindPage",
    "MindRecordException",
    "ParamTypeError",
    "ParamValueError",
]


def __getattr__(name: str) -> NoReturn:
    if advice := replacement_for(name):
        # `from ... import` would replace the message of an AttributeError with its own.
        raise ImportError(f"recordfmt.mindrecord has no {name}; {advice}", name=__name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
