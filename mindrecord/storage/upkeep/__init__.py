"""Looks after datasets, and derives new ones, for the commands and functions of the same names.

The entry points are ``verify.verify``, ``repair.repair``, ``rename``, ``merge`` and ``reshard`` in
``reshape``, and ``filter`` and ``split`` in ``derive``.

It may import the rest of ``storage`` and all below.
"""
