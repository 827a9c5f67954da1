"""Pipelines under PyTorch's loaders and trainers.

``dataset`` gives the rows, ``passes`` keeps the epoch where all workers see it, and ``trainers``
learns what a dataset is not told: how far the loop has read, and who runs that loop.
"""
