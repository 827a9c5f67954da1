"""MindSpore's ``FileWriter``, ``FileReader`` and ``MindPage``, as thin layers on ``storage``.

They keep MindSpore's arguments and exception classes, and the package root exports them.

It may import ``storage`` and all below.
"""
