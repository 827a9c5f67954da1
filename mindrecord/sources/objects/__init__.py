"""Python objects as sources: Arrow streams, and Hugging Face datasets.

``splits.open_objects`` takes one, or a dict of them, to a source for each split. Each object
becomes a ``TableFile``, so it is stored as the same table in a file would be.

It may import ``tables``, the shared modules of ``sources`` and all below. It never imports the
library that made an object, and is itself imported only when an object is given.
"""
