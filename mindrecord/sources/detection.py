"""PASCAL VOC's annotation files, and the columns of object detection."""

import io
import math
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

import numpy as np

from mindrecord.errors import DataError, warn
from mindrecord.format.batch import Array, objects
from mindrecord.format.schema import Field
from mindrecord.sources.image_files import LABELS, read_file

MAX_XML_BYTES = 2**24
_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_FLAGS = {"0": 0, "1": 1, "false": 0, "true": 1, "": 0, "unspecified": 0}
_LARGEST = 2**31 - 1


@dataclass(frozen=True, slots=True)
class Object:
    name: str
    box: tuple[float, ...]
    difficult: int
    truncated: int
    parts: int


@dataclass(frozen=True, slots=True)
class Annotation:
    objects: Sequence[Object] = ()
    #: Zero where the file does not say.
    width: int = 0
    height: int = 0
    #: The image's name when it was labelled.
    filename: str = ""


NO_ANNOTATION = Annotation()


def read_annotation(path: Path) -> Annotation:
    content = read_file(os.fsencode(path), MAX_XML_BYTES)
    try:
        root = _parse(content)
        if root.tag != "annotation":
            raise ValueError(f"its outer element is <{root.tag}>, not <annotation>")
        return Annotation(
            [_object(number, each) for number, each in enumerate(root.findall("object"), start=1)],
            _length(root.findtext("size/width", "")),
            _length(root.findtext("size/height", "")),
            root.findtext("filename", "").strip().replace("\\", "/").rpartition("/")[2],
        )
    except expat.ExpatError as error:
        raise DataError(f"{path} is not sound XML in UTF-8: {error}.") from None
    except (ValueError, LookupError) as error:
        raise DataError(f"{path}: {error}.") from None


def with_size(annotation: Annotation, image: Path) -> Annotation:
    """Labelling tools write a size of zero when they cannot open the image."""
    if annotation.width and annotation.height:
        return annotation
    from PIL import Image

    content = read_file(os.fsencode(image))
    try:
        width, height = Image.open(io.BytesIO(content)).size
    except (OSError, ValueError, Image.DecompressionBombError):
        raise DataError(f"{image} is no image, and its annotation gives no size.") from None
    return Annotation(annotation.objects, width, height, annotation.filename)


def class_names(annotations: Iterable[Annotation]) -> list[str]:
    return sorted({each.name for annotation in annotations for each in annotation.objects})


def report_parts(where: Path, annotations: Iterable[Annotation]) -> None:
    if count := sum(each.parts for annotation in annotations for each in annotation.objects):
        warn(f"Left out the parts of objects in {where} ({count:,}); the objects are kept.")


def detection_columns(
    annotations: Sequence[Annotation], labels: Mapping[str, int]
) -> dict[Field, Array]:
    rows = [annotation.objects for annotation in annotations]

    def integers(cells: Iterable[list[int]]) -> Array:
        return objects([np.array(cell, np.int32) for cell in cells])

    boxes = [np.array([each.box for each in row], np.float32).reshape(-1, 4) for row in rows]
    return {
        Field("boxes", "float32", (-1, 4)): objects(boxes),
        LABELS: integers([labels[each.name] for each in row] for row in rows),
        Field("difficult", "int32", (-1,)): integers([o.difficult for o in row] for row in rows),
        Field("truncated", "int32", (-1,)): integers([o.truncated for o in row] for row in rows),
        Field("width", "int32"): np.array([each.width for each in annotations], np.int32),
        Field("height", "int32"): np.array([each.height for each in annotations], np.int32),
    }


def _parse(content: bytes) -> Element:
    def refuse(*_: object) -> None:
        raise ValueError("it declares XML entities, which are not allowed")

    builder, parser = TreeBuilder(), expat.ParserCreate()
    parser.buffer_text = True
    parser.EntityDeclHandler = refuse
    parser.StartElementHandler = builder.start
    parser.EndElementHandler = builder.end
    parser.CharacterDataHandler = builder.data
    parser.Parse(content.lstrip(), True)
    return builder.close()


def _object(number: int, element: Element) -> Object:
    """Only its own children count: parts and attributes have names and boxes too."""
    name = element.findtext("name", "").strip()
    if not name:
        raise ValueError(f"object {number} has no name")
    what = f"object {number} ({name})"
    box = tuple(_corner(what, tag, element.findtext(f"bndbox/{tag}")) for tag in _CORNERS)
    if box[2] < box[0] or box[3] < box[1]:
        raise ValueError(f"{what} has an inverted box: {', '.join(_CORNERS)} are {box}")
    difficult, truncated = (_flag(what, tag, element) for tag in ("difficult", "truncated"))
    return Object(name, box, difficult, truncated, len(element.findall("part")))


def _corner(what: str, tag: str, text: str | None) -> float:
    if text is None:
        raise ValueError(f"{what} has no <bndbox> with <{tag}>")
    if not abs(value := _number(text)) <= _LARGEST:
        raise ValueError(f"{what} has <{tag}> {text!r}, which is no coordinate")
    return value


def _flag(what: str, tag: str, element: Element) -> int:
    text = element.findtext(tag, "").strip()
    value = _FLAGS.get(text.lower(), _number(text))
    if not 0 <= value <= _LARGEST or value % 1:
        raise ValueError(f"{what} has <{tag}> {text!r}, not 0 or 1")
    return int(value)


def _length(text: str) -> int:
    value = _number(text)
    return int(value) if 0 < value <= _LARGEST and not value % 1 else 0


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan
