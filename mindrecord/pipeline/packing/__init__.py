"""``pack``: rows of any lengths, laid into rows of one length.

``lengths`` measures the rows, ``layouts`` says where each item goes, with the patterns of
``fitting``, and ``filling`` copies them there. ``stages`` has the entry points. It may import the
rest of ``pipeline``, and nothing there imports it.
"""
