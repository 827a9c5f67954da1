"""Writes datasets aside, and publishes them whole or not at all.

``loop.write_source`` writes a ``Source``, and ``writer.Writer`` takes rows from a caller. Both fill
a ``Draft`` of shards. ``publish`` links and indexes those, and a ``Transaction``, which holds the
write lock, gives them their final names.

It may import ``shards``, the base modules of ``storage`` and all below, but not ``remote``.
"""
