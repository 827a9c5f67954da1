"""Raw datasets as sources: detection, and a folder for each family of formats.

``opening.open_raw`` takes a location to its splits: it unpacks ``archives``, asks ``formats`` which
format the path holds, and settles the ``account`` of its files. ``format`` says what a format
declares. The other modules here are rules that the families share, such as those for split names,
for the ``parts`` of a split and for missing values.

It may import ``storage`` and all below. pyarrow, protobuf and Pillow load only when a source needs
them.
"""
