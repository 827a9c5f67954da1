"""Hands pipelines to training frameworks. Nothing else in the package imports one.

The entry points are ``to_torch``, ``to_mindspore`` and ``patch_mindspore``. It may import
``dataset`` and all below.
"""
