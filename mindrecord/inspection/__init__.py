"""Shows datasets to people: values as text, statistics, and the page of ``mindrecord view``.

The entry points are ``cells.Describer``, ``statistics.gather_statistics``, ``page.render_page`` and
``notebook.summary_html``. They return data or text, and print nothing.

It may import ``sources`` and all below, but not ``converters`` or ``cli``.
"""
