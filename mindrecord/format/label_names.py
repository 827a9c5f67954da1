"""Which column is the label, judged by its name."""

from enum import Flag, auto


class Use(Flag):
    #: Reading the labels from a list of images. Its headings are compared without punctuation.
    IMAGE_LIST = auto()
    #: Giving a table's labels the first places in its index.
    INDEX = auto()
    #: Showing the class balance.
    BALANCE = auto()
    #: Choosing the class folders of an export.
    EXPORT = auto()
    #: Comparing rows of the same content. Any value counts here, and not only a class.
    AUDIT = auto()
    ALL = IMAGE_LIST | INDEX | BALANCE | EXPORT | AUDIT


# The likeliest first. Not every name suits every use: a table's `target` may be a price, which
# makes no classes. The names for INDEX decide what a conversion stores, and so whether it resumes.
_NAMES = {
    "label": Use.ALL,
    "labels": Use.IMAGE_LIST | Use.BALANCE | Use.AUDIT,
    "fine_label": Use.BALANCE | Use.EXPORT | Use.AUDIT,
    "coarse_label": Use.BALANCE | Use.AUDIT,
    "class": Use.ALL,
    "classname": Use.IMAGE_LIST,
    "category": Use.ALL,
    "target": Use.IMAGE_LIST | Use.INDEX | Use.AUDIT,
    "classid": Use.IMAGE_LIST,
    "image_class_label": Use.EXPORT | Use.AUDIT,
    **dict.fromkeys(
        ["cls", "y", "sentiment", "emotion", "intent", "rating", "标签", "类别"], Use.AUDIT
    ),
}


def label_names(use: Use) -> list[str]:
    """In lower case, the likeliest first."""
    return [name for name, uses in _NAMES.items() if use in uses]
