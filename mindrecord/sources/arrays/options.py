"""The option that says what a folder's arrays are to each other."""

from mindrecord.sources.format import Option

EACH_FILE = Option(
    "each_file",
    "whether each file of a folder is a column, a shard with more rows, or one row.",
    metavar="[column|shard|row]",
    choices=("column", "shard", "row"),
)
