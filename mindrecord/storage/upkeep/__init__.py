"""Looks after the files of local datasets, for the commands of the same names.

The entry points are ``verify.verify``, ``repair.repair`` and ``repair.rescue``, and ``rename``,
``merge`` and ``reshard`` in ``reshape``.

It may import ``commit``, ``shards``, the base modules of ``storage`` and all below.
"""
