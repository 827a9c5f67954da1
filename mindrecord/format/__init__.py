"""The MindRecord format as bytes, which docs/format.md describes.

A ``schema.Schema`` defines the fields. ``encoding.Encoder`` turns a ``batch`` of columns into
records, and ``decoding.Decoder`` turns them back. ``stored`` maps the types that MindSpore lacks
to its own. ``header``, ``pages`` and ``rowtable`` say where records lie in a data file, and
``index`` writes and queries the SQLite file beside it.

It may import ``kernel``. Finding, locking and publishing files is the work of ``storage``.
"""
