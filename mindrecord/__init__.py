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
    from mindrecord.converters.csv_tool import CsvToMR
    from mindrecord.converters.export import export
    from mindrecord.converters.image_tools import Cifar10ToMR, Cifar100ToMR, ImageNetToMR, MnistToMR
    from mindrecord.converters.tfrecord_tool import TFRecordToMR
    from mindrecord.storage.encryption import set_dec_mode, set_enc_key, set_enc_mode
    from mindrecord.storage.filereader import FileReader, MindPage
    from mindrecord.storage.filewriter import FileWriter
    from mindrecord.storage.reader import Reader
    from mindrecord.storage.reader import open as open
    from mindrecord.storage.writer import Writer, append, create

__version__ = "0.1.0"

# Loaded on first use, so that importing the package costs next to nothing.
_HOMES = {
    "Cifar100ToMR": "converters.image_tools",
    "Cifar10ToMR": "converters.image_tools",
    "CsvToMR": "converters.csv_tool",
    "FileReader": "storage.filereader",
    "FileWriter": "storage.filewriter",
    "ImageNetToMR": "converters.image_tools",
    "MindPage": "storage.filereader",
    "MnistToMR": "converters.image_tools",
    "Reader": "storage.reader",
    "TFRecordToMR": "converters.tfrecord_tool",
    "Writer": "storage.writer",
    "append": "storage.writer",
    "convert": "converters.conversion",
    "create": "storage.writer",
    "export": "converters.export",
    "open": "storage.reader",
    "set_dec_mode": "storage.encryption",
    "set_enc_key": "storage.encryption",
    "set_enc_mode": "storage.encryption",
}
_SUBMODULES = ("dataset", "dtype")

# MindSpore exports these, though its methods now return None, as ours do.
SUCCESS, FAILED = 0, 1

# `open` is public too, but a star import must not hide the built-in.
__all__ = [
    "FAILED",
    "SUCCESS",
    "Cifar10ToMR",
    "Cifar100ToMR",
    "CsvToMR",
    "DamageError",
    "DataError",
    "DbConnectionError",
    "FileReader",
    "FileWriter",
    "ImageNetToMR",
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
    "MnistToMR",
    "ParamMissError",
    "ParamTypeError",
    "ParamValueError",
    "PathNotExistsError",
    "Reader",
    "RowError",
    "TFRecordToMR",
    "UnknownError",
    "UsageError",
    "Writer",
    "append",
    "convert",
    "create",
    "export",
    "set_dec_mode",
    "set_enc_key",
    "set_enc_mode",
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
