"""Write, read, convert and load MindRecord datasets.

The public names are those in ``__all__`` here, in ``mindrecord.dataset`` and its three operator
packages, and in ``mindrecord.dtype``. Every other module is internal and may change.
"""

from typing import TYPE_CHECKING

import lazy_loader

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
    from mindrecord.compat.filereader import FileReader, MindPage
    from mindrecord.compat.filewriter import FileWriter
    from mindrecord.converters.conversion import convert
    from mindrecord.converters.csv_tool import CsvToMR
    from mindrecord.converters.export import export
    from mindrecord.converters.image_tools import Cifar10ToMR, Cifar100ToMR, ImageNetToMR, MnistToMR
    from mindrecord.converters.tfrecord_tool import TFRecordToMR
    from mindrecord.frameworks.mindspore.hook import patch_mindspore
    from mindrecord.inspection.audit.auditing import audit
    from mindrecord.storage.commit.writer import Writer, append, create
    from mindrecord.storage.encryption import set_dec_mode, set_enc_key, set_enc_mode
    from mindrecord.storage.reader import Reader
    from mindrecord.storage.reader import open as open
    from mindrecord.storage.upkeep.derive import filter as filter
    from mindrecord.storage.upkeep.derive import split
    from mindrecord.storage.upkeep.repair import repair
    from mindrecord.storage.upkeep.reshape import merge, rename, reshard
    from mindrecord.storage.upkeep.verify import verify

__version__ = "0.1.0"

# Loaded on first use, so that importing the package costs next to nothing.
__getattr__, _, _LAZY_NAMES = lazy_loader.attach(
    __name__,
    submodules=["dataset", "dtype"],
    submod_attrs={
        "compat.filereader": ["FileReader", "MindPage"],
        "compat.filewriter": ["FileWriter"],
        "converters.conversion": ["convert"],
        "converters.csv_tool": ["CsvToMR"],
        "converters.export": ["export"],
        "converters.image_tools": ["Cifar100ToMR", "Cifar10ToMR", "ImageNetToMR", "MnistToMR"],
        "converters.tfrecord_tool": ["TFRecordToMR"],
        "frameworks.mindspore.hook": ["patch_mindspore"],
        "inspection.audit.auditing": ["audit"],
        "storage.commit.writer": ["Writer", "append", "create"],
        "storage.encryption": ["set_dec_mode", "set_enc_key", "set_enc_mode"],
        "storage.reader": ["Reader", "open"],
        "storage.upkeep.derive": ["filter", "split"],
        "storage.upkeep.repair": ["repair"],
        "storage.upkeep.reshape": ["merge", "rename", "reshard"],
        "storage.upkeep.verify": ["verify"],
    },
)

# MindSpore exports these, though its methods now return None, as ours do.
SUCCESS, FAILED = 0, 1

# `open` and `filter` are public too, but a star import must not hide the built-ins.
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
    "audit",
    "convert",
    "create",
    "export",
    "merge",
    "patch_mindspore",
    "rename",
    "repair",
    "reshard",
    "set_dec_mode",
    "set_enc_key",
    "set_enc_mode",
    "split",
    "verify",
]


def __dir__() -> list[str]:
    return sorted({*__all__, *_LAZY_NAMES})
