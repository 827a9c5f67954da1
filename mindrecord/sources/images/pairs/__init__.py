"""Images with their masks, and other images that belong together.

``names`` reads a path as a split, a role and a key, and ``pairing`` matches the keys. ``likeness``
looks for pairs among folders that would otherwise pass for classes.
"""
