"""Finds what is wrong with a dataset's content. The entry point is ``auditing.audit``.

``roles`` decides which fields are content and which are labels. One pass, in ``scanning``, checks
each row and digests its content. ``groups`` then compares the labels of rows with equal digests.

It may import ``pipeline`` and all below.
"""
