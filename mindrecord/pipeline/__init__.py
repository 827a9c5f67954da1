"""The loader's engine. ``dataset`` gives it MindSpore's names.

A ``pipeline`` is a tree of ``stages`` with a count of ``epochs``. For a pass, the stages work out
``spans`` of rows by arithmetic, the ``executor`` reads those, and ``iterators`` deliver the rows.
Operators fuse through ``deferred`` columns, and ``profiling`` finds where the time goes.

It may import ``sources`` and all below, and never a framework.
"""
