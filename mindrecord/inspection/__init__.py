"""Shows datasets to people: values as text, statistics, the audit, and the page of ``view``.

The entry points are ``cells.Describer``, ``statistics.gather_statistics``, ``notebook``, and those
of ``audit`` and ``page``. They return data or text, and print nothing.

It may import ``pipeline`` and all below, but not ``converters`` or ``cli``.
"""
