"""NumPy's ``.npy`` and ``.npz`` files. Nothing here unpickles.

``formats`` declares and opens them. ``files`` reads headers and runs of rows, and ``grouping`` says
which arrays make a table of which split. A ``table.ArrayTable`` gives those as Arrow record
batches, through ``values``, so they are stored as any table is.

It may import ``tables``, the shared modules of ``sources`` and all below. Only ``table`` and
``values`` load pyarrow. ``detection`` also asks the image folders whether a folder is theirs.
"""
