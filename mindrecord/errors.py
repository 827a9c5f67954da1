"""Exceptions and warnings."""

import sys
import warnings


class MindRecordException(Exception):
    """The base of every exception that this package defines."""


class DataError(MindRecordException, RuntimeError):
    """A dataset or a raw source cannot be read or written. MindSpore raises RuntimeError."""


class DamageError(DataError):
    """Stored bytes are not the ones that were written."""


class RowError(DataError, ValueError):
    """A row does not fit the schema or the page. Nothing from that call was written."""


class UsageError(MindRecordException, ValueError, RuntimeError):
    """An argument names something that is not there, or contradicts another."""


class MissingExtraError(MindRecordException, ImportError):
    """A feature needs an optional package."""


class MindRecordWarning(UserWarning):
    """The work went on, but something deserves a look."""


def warn(message: str) -> None:
    """Issue a warning that points at the caller's own line."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("mindrecord."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, MindRecordWarning, stacklevel=level)


# MindSpore's classes. As there, none is a ValueError or a TypeError.


class ParamValueError(MindRecordException):
    """An argument has a value that is not allowed."""


class ParamTypeError(MindRecordException):
    """An argument has the wrong type."""


class MRMInvalidSchemaError(MindRecordException):
    """A schema breaks the rules of the format."""


class MRMAddSchemaError(MindRecordException):
    """A writer was given a second schema."""


class MRMGetMetaError(MindRecordException):
    """An index was added before the schema."""


class MRMDefineIndexError(MindRecordException):
    """A field cannot be indexed."""


class MRMDefineCategoryError(MindRecordException):
    """A category field is not an index field."""


class MRMInvalidHeaderSizeError(MindRecordException, RuntimeError):
    """A header size is out of range."""


class MRMInvalidPageSizeError(MindRecordException, RuntimeError):
    """A page size is out of range."""


# Never raised here. They exist so that scripts which catch them still import.
class UnknownError(MindRecordException): ...


class ParamMissError(MindRecordException): ...


class PathNotExistsError(MindRecordException): ...


class DbConnectionError(MindRecordException): ...


class MRMOpenError(MindRecordException): ...


class MRMOpenForAppendError(MindRecordException): ...


class MRMSetHeaderError(MindRecordException): ...


class MRMWriteDatasetError(MindRecordException): ...


class MRMCommitError(MindRecordException): ...


class MRMLaunchError(MindRecordException): ...


class MRMFinishError(MindRecordException): ...


class MRMCloseError(MindRecordException): ...


class MRMAddIndexError(MindRecordException): ...


class MRMBuildSchemaError(MindRecordException): ...


class MRMIndexGeneratorError(MindRecordException): ...


class MRMGenerateIndexError(MindRecordException): ...


class MRMInitSegmentError(MindRecordException): ...


class MRMFetchCandidateFieldsError(MindRecordException): ...


class MRMReadCategoryInfoError(MindRecordException): ...


class MRMFetchDataError(MindRecordException): ...


class MRMValidateDataError(MindRecordException): ...


class MRMDefineBlobError(MindRecordException): ...


class MRMUnsupportedSchemaError(MindRecordException): ...
