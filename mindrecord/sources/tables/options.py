"""The options of the table formats."""

from mindrecord.sources.format import Option

COLUMNS = Option(
    "columns", "take only this column, by its name in the source.", list, "NAME", flag="--column"
)
ENCODING = Option("encoding", "the files' encoding, if not UTF-8.", metavar="NAME")
CSV_OPTIONS = (
    Option("delimiter", r"the separator; \t for a tab.", metavar="CHAR"),
    Option("header", "the line that names the columns; 0 if none.", int, "LINE"),
    Option("quoting", "whether double quotes enclose cells, or are plain text.", bool),
    Option("decimal", "the decimal mark.", metavar="[.|,]", choices=(".", ",")),
    Option("missing", "a cell that means no value, such as NA.", list, "TEXT"),
)
RECORDS_KEY = Option(
    "records_key",
    "the key of a JSON document that holds the rows; . if the document is one row.",
    metavar="KEY",
)
#: The column that ``LABEL_FROM`` adds.
LABEL = "label"
LABEL_FROM = Option(
    "label_from",
    "add a label: the name of each row's file, or of its folder.",
    metavar="[file|folder]",
    choices=("file", "folder"),
)
