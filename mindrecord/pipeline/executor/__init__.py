"""Runs tasks on threads and in processes. Nothing else in the loader starts either.

``executor`` is the entry point, and keeps the order. ``scheduler`` cuts a ``task`` into ``jobs``,
for pools of ``threads`` or ``processes``. The ``gate`` keeps forks and running tasks apart.

This package knows chunks of rows, and nothing of stages.
"""
