"""The first pass over a table's files, shared out among workers with the result of a plain one.

What a file adds to the survey depends on the types that earlier files have shown. So each worker
starts from the types known so far, and its result counts only if no file before it changed them.
They soon settle, and the number of files that are examined together then grows.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

from mindrecord._parallel import Mapper
from mindrecord.sources.tables.arrow_survey import TableSurvey
from mindrecord.storage.source import OnError

if TYPE_CHECKING:
    from mindrecord.sources.tables.source import TableFile

_GROWTH, _MOST_FILES = 4, 2**10


def first_pass(
    files: Sequence["TableFile"], survey: TableSurvey, on_error: OnError, mapper: Mapper
) -> Iterator["TableFile"]:
    """Show ``survey`` each file in turn, and yield the file when it has seen it."""
    if mapper is map:
        yield from (_examine(survey, on_error, file)[0] for file in files)
        return
    done, together = 0, 1
    while some := files[done : done + together]:
        start = survey.types_only()
        together = min(_GROWTH * together, _MOST_FILES)
        results = mapper(partial(_examine_from, start, on_error), some)
        for file, (examined, part) in zip(some, results, strict=True):
            vars(file).update(vars(examined))
            survey.extend(part)
            done += 1
            yield file
            if not part.has_types_of(start):
                together = _GROWTH
                break


def _examine(
    survey: TableSurvey, on_error: OnError, file: "TableFile"
) -> tuple["TableFile", TableSurvey]:
    with file.named_in_errors():
        file.examine(survey, on_error)
    return file, survey


def _examine_from(
    start: TableSurvey, on_error: OnError, file: "TableFile"
) -> tuple["TableFile", TableSurvey]:
    return _examine(start.types_only(), on_error, file)
