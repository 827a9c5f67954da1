"""The options of image folders and audio folders."""

from pathlib import Path

from mindrecord.sources.format import Option

LABEL_MAP = Option(
    "label_map", "a file that gives each class its number, or each file its label.", Path
)
ADD_COLUMNS = Option(
    "add_columns",
    "also store this column of the table that lists the files.",
    list,
    "NAME",
    flag="--add-column",
)
TAG_SEPARATOR = Option(
    "tag_separator", "what sets apart several labels in a cell of a list.", metavar="TEXT"
)
