"""Tables and lines of text: CSV, JSON, Parquet, Arrow and plain text.

``formats`` declares and opens them. Each kind of file is a ``source.TableFile``, which gives Arrow
record batches. A first pass over all rows fills a ``TableSurvey``; from that, a ``TableLayout``
chooses the fields, and turns record batches into our batches.

It may import the shared modules of ``sources`` and all below, but no other family. ``formats``,
``detection``, ``finding``, ``labels`` and ``options`` load no pyarrow, as detection uses them.
"""
