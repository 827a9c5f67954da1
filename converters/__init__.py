"""Turns sources into datasets, and datasets into other formats.

The entry points are ``conversion.convert``, ``export.export``, and MindSpore's ``*ToMR`` classes in
the ``*_tool`` and ``*_tools`` modules. A conversion wraps each source to shuffle, cast or re-encode
its rows, and hands it to ``writing.write_datasets``, which runs the tasks and publishes the shards.

It installs as ``mindrecord.converters``, and may import all but ``cli`` and ``inspection``.
"""
