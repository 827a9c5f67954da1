"""WebDataset: tar files in which neighbouring members with one key are a sample.

``tar`` reads the members, and ``samples`` groups them. ``probe`` and ``finding`` tell which files
are shards, ``survey`` takes stock of them, and ``columns`` turns samples into batches. ``source``
declares the format.
"""
