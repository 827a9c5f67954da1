"""The findings of an audit that the page shows, and the rows that stand for each."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

import numpy as np

from mindrecord.inspection.audit.findings import Audit, RowId
from mindrecord.inspection.cells import read_rows
from mindrecord.storage.shards.source import StoredSource

_ROWS_SHOWN = 8
_ROWS_COMPARED = 2000  # Of each split


def describe_audit(audit: Audit, splits: Mapping[str, StoredSource], most: int) -> dict[str, Any]:
    """With the first ``most`` findings of each kind. Rows are numbered as in the files."""
    kinds = [
        {
            "kind": kind,
            "count": len(span),
            "findings": [
                {
                    "cause": finding.cause,
                    "count": len(finding.rows),
                    "rows": [
                        RowId(split, int(splits[split].stored(np.array([row]))[0]))
                        for split, row in _telling_rows(finding.rows, splits, audit.labels)
                    ],
                }
                for finding in map(audit.findings.__getitem__, span[:most])
            ],
        }
        for kind, span in audit.findings.by_kind().items()
    ]
    return {
        "kinds": kinds,
        "content": audit.content,
        "labels": audit.labels,
        "rows": sum(audit.rows.values()),
        "kept": sum(audit.kept.values()),
    }


def _telling_rows(
    rows: Sequence[RowId], splits: Mapping[str, StoredSource], labels: Sequence[str]
) -> Sequence[RowId]:
    """Of a large group, one from each split and one with each label come before any other."""
    if len(rows) <= _ROWS_SHOWN:
        return rows
    of_split: list[RowId] = []
    of_label: dict[int, RowId] = {}
    for split, own in groupby(rows, lambda row: row.split):
        source, ids = splits[split], list(own)[:_ROWS_COMPARED]
        of_split.append(ids[0])
        names = [name for name in labels if name in source.schema]
        found = read_rows(source.shards, source.stored(np.array([i.row for i in ids])), names)
        for id, (_, values) in zip(ids, found, strict=True):
            plain = (v.tobytes() if isinstance(v, np.ndarray) else repr(v) for v in values.values())
            of_label.setdefault(hash(tuple(plain)), id)
    chosen = list(dict.fromkeys([*of_split, *of_label.values(), *rows[:_ROWS_SHOWN]]))
    return sorted(chosen[:_ROWS_SHOWN], key=lambda id: (list(splits).index(id.split), id.row))
