"""Finds, reads and queries the data files of a local dataset. Nothing here writes.

``discovery`` turns a path into ``Shard`` objects, and a ``ShardSet`` reads them as one table.
``source.StoredSource`` makes that a ``Source``. ``query`` finds rows by value, ``arrow`` streams
them to Arrow, and ``salvage`` reads around damage.

It may import the base modules of ``storage`` and all below, but not ``commit`` or ``remote``.
"""
