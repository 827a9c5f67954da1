"""What it takes for the rows of several sources to stand in one dataset.

``merge`` and ``convert --append`` call ``metadata.joined_metadata``, and then pass each source
through ``classes.renumbered``.

It may import ``shards``, the base modules of ``storage`` and all below.
"""
