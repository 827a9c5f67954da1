"""Folders of images or of audio, labelled by their folders, by lists, or by a metadata table.

``formats`` puts the steps together. ``layout`` finds the splits and the class folders, ``lists``
matches the lines of ``list_files`` with files, and ``numbering`` turns classes into labels.
``metadata`` reads Hugging Face's layout, and ``columns`` stores a table's other columns. The names
here speak of images, and hold for audio too.
"""
