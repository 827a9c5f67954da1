"""Datasets in object stores.

``finding`` opens a URL as ``shards`` that are fetched into a local ``cache`` on first use.
``staging`` gives a conversion local stand-ins for its source and destination, and ``uploading``
publishes the result under a ``marker``. Every request goes through ``store``, which imports pyarrow
on first use.

It may import ``commit``, ``shards``, the base modules of ``storage`` and all below.
"""
