"""MindRecord datasets as files, and the contract for rows (``source.Source``).

From the top down, each part importing only those after it:

- ``reader``: ``mindrecord.open``. ``upkeep``: verify, repair, rename, merge and reshard.
- ``opening``: ``open_shards`` and ``open_splits``, for a path or a URL.
- ``remote``: object stores.
- ``commit``: the write loop, the writers, and the transaction that publishes files.
- ``shards``: finding, reading and querying local files.
- ``source``, ``commit_plan``, ``encryption``, ``naming``, ``urls`` and ``system``.

It may import ``format`` and ``kernel``.
"""
