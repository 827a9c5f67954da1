"""Runs MindSpore's scripts on our loader.

``hook`` waits until MindSpore is imported, and ``patch`` then puts our names in the place of its
own. What we lack is a ``fallback``. ``datasets`` and ``operators`` join the two loaders, with or
without the patch. ``startup`` is how ``mindrecord run`` gets the hook into a new Python.
"""
