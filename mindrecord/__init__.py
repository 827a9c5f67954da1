"""Write, read, convert and load MindRecord datasets.

The public names are those in ``__all__`` here, in ``mindrecord.dataset`` and its three operator
packages, and in ``mindrecord.dtype``. Every other module is internal and may change.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from mindrecord.errors import (
    DamageError,
    DataError,
    DbConnectionError,
    MindRecordException,
    MindRecordWarning,
    MissingExtraError,
    MRMAddIndexError,
    MRMAddSchemaError,
    MRMBuildSchemaError,
    MRMCloseError,
    MRMCommitError,
    MRMDefineBlobError,
    MRMDefineCategoryError,
    MRMDefineIndexError,
    MRMFetchCandidateFieldsError,
    MRMFetchDataError,
    MRMFinishError,
    MRMGenerateIndexError,
    MRMGetMetaError,
    MRMIndexGeneratorError,
    MRMInitSegmentError,
    MRMInvalidHeaderSizeError,
    MRMInvalidPageSizeError,
    MRMInvalidSchemaError,
    MRMLaunchError,
    MRMOpenError,
    MRMOpenForAppendError,
    MRMReadCategoryInfoError,
    MRMSetHeaderError,
    MRMUnsupportedSchemaError,
    MRMValidateDataError,
    MRMWriteDatasetError,
    ParamMissError,
    ParamTypeError,
    ParamValueError,
    PathNotExistsError,
    RowError,
    UnknownError,
    UsageError,
)

if TYPE_CHECKING:
    from mindrecord.converters.conversion import convert
    from mindrecord.storage.filereader import FileReader, MindPage
    from mindrecord.storage.filewriter import FileWriter
    from mindrecord.storage.reader import Reader
    from mindrecord.storage.reader import open as open
    from mindrecord.storage.writer import Writer, append, create

__version__ = "0.1.0"

# Loaded on first use, so that importing the package costs next to nothing.
_HOMES = {
    "FileReader": "storage.filereader",
    "FileWriter": "storage.filewriter",
    "MindPage": "storage.filereader",
    "Reader": "storage.reader",
    "Writer": "storage.writer",
    "append": "storage.writer",
    "convert": "converters.conversion",
    "create": "storage.writer",
    "open": "storage.reader",
}
_SUBMODULES = ("dataset", "dtype")

# MindSpore exports these, though its methods now return None, as ours do.
SUCCESS, FAILED = 0, 1

# `open` is public too, but a star import must not hide the built-in.
__all__ = [
    "FAILED",
    "SUCCESS",
    "DamageError",
    "DataError",
    "DbConnectionError",
    "FileReader",
    "FileWriter",
    "MRMAddIndexError",
    "MRMAddSchemaError",
    "MRMBuildSchemaError",
    "MRMCloseError",
    "MRMCommitError",
    "MRMDefineBlobError",
    "MRMDefineCategoryError",
    "MRMDefineIndexError",
    "MRMFetchCandidateFieldsError",
    "MRMFetchDataError",
    "MRMFinishError",
    "MRMGenerateIndexError",
    "MRMGetMetaError",
    "MRMIndexGeneratorError",
    "MRMInitSegmentError",
    "MRMInvalidHeaderSizeError",
    "MRMInvalidPageSizeError",
    "MRMInvalidSchemaError",
    "MRMLaunchError",
    "MRMOpenError",
    "MRMOpenForAppendError",
    "MRMReadCategoryInfoError",
    "MRMSetHeaderError",
    "MRMUnsupportedSchemaError",
    "MRMValidateDataError",
    "MRMWriteDatasetError",
    "MindPage",
    "MindRecordException",
    "MindRecordWarning",
    "MissingExtraError",
    "ParamMissError",
    "ParamTypeError",
    "ParamValueError",
    "PathNotExistsError",
    "Reader",
    "RowError",
    "UnknownError",
    "UsageError",
    "Writer",
    "append",
    "convert",
    "create",
]


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return import_module(f"mindrecord.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'mindrecord' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"mindrecord.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted({*__all__, *_HOMES, *_SUBMODULES})
