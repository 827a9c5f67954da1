"""PASCAL VOC's annotation files, and the columns that they give."""

import math
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

import msgspec
import numpy as np

from mindrecord.errors import DataError, warn
from mindrecord.format.batch import Array, objects
from mindrecord.format.schema import Field
from mindrecord.sources.images.detection import BOXES, HEIGHT, SEGMENTATION, WIDTH
from mindrecord.sources.images.fit import FitCheck
from mindrecord.sources.images.image_files import LABELS, read_file

MAX_XML_BYTES = 2**24
_CORNERS = ("xmin", "ymin", "xmax", "ymax")
#: The other shapes that ModelArts and labelling tools draw.
_SHAPES = ("point", "line", "dashed", "polyline", "circle", "robndbox")
_FLAGS = {"0": 0, "1": 1, "false": 0, "true": 1, "": 0, "unspecified": 0}
_LARGEST = 2**31 - 1


@dataclass(frozen=True, slots=True)
class Object:
    name: str
    box: tuple[float, ...]
    difficult: int
    truncated: int
    parts: int
    #: x and y of each corner, for each of its outlines.
    polygons: tuple[tuple[float, ...], ...] = ()
    #: How many more it has, in a form that we do not know.
    bad_polygons: int = 0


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


def measured(annotation: Annotation, image: str | Path, fit: FitCheck) -> Annotation:
    """Check it against its image, whose size it takes if it has zero, as some tools write."""
    stated = annotation.width, annotation.height
    width, height = fit.size(image, stated, is_annotated=bool(annotation.objects))
    return annotation if all(stated) else replace(annotation, width=width, height=height)


def class_names(annotations: Iterable[Annotation]) -> list[str]:
    return sorted({each.name for annotation in annotations for each in annotation.objects})


def has_polygons(annotations: Iterable[Annotation]) -> bool:
    return any(each.polygons for annotation in annotations for each in annotation.objects)


def report_unread(where: Path, annotations: Iterable[Annotation]) -> None:
    found = [each for annotation in annotations for each in annotation.objects]
    if count := sum(each.parts for each in found):
        warn(f"Left out the parts of objects in {where} ({count:,}); the objects are kept.")
    if count := sum(each.bad_polygons for each in found):
        warn(f"Left out polygons that cannot be read in {where} ({count:,}); their boxes are kept.")


def detection_columns(
    annotations: Sequence[Annotation], labels: Mapping[str, int], with_polygons: bool
) -> dict[Field, Array]:
    rows = [annotation.objects for annotation in annotations]

    def integers(cells: Iterable[list[int]]) -> Array:
        return objects([np.array(cell, np.int32) for cell in cells])

    boxes = [np.array([each.box for each in row], np.float32).reshape(-1, 4) for row in rows]
    columns = {
        BOXES: objects(boxes),
        LABELS: integers([labels[each.name] for each in row] for row in rows),
        Field("difficult", "int32", (-1,)): integers([o.difficult for o in row] for row in rows),
        Field("truncated", "int32", (-1,)): integers([o.truncated for o in row] for row in rows),
        WIDTH: np.array([each.width for each in annotations], np.int32),
        HEIGHT: np.array([each.height for each in annotations], np.int32),
    }
    if with_polygons:
        outlines = ([each.polygons for each in row] for row in rows)
        columns[SEGMENTATION] = objects([msgspec.json.encode(o).decode() for o in outlines])
    return columns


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
    outlines = list(map(_polygon, element.findall("polygon")))
    polygons = tuple(filter(None, outlines))
    if element.find("bndbox") is None:
        box = _bounds(what, element, polygons)
    else:
        box = tuple(_corner(what, tag, element.findtext(f"bndbox/{tag}")) for tag in _CORNERS)
    if box[2] < box[0] or box[3] < box[1]:
        raise ValueError(f"{what} has an inverted box: {', '.join(_CORNERS)} are {box}")
    difficult, truncated = (_flag(what, tag, element) for tag in ("difficult", "truncated"))
    parts = len(element.findall("part"))
    return Object(name, box, difficult, truncated, parts, polygons, len(outlines) - len(polygons))


def _polygon(element: Element) -> tuple[float, ...]:
    """ModelArts' ``<x1>``, ``<y1>``, ``<x2>`` and so on, or LabelMe's ``<pt>``; or nothing."""
    if points := element.findall("pt"):
        texts = [point.findtext(axis, "") for point in points for axis in "xy"]
    else:
        tags = {child.tag: child.text or "" for child in element}
        numbers = range(1, (len(element) + 1) // 2 + 1)
        texts = [tags.get(f"{axis}{number}", "") for number in numbers for axis in "xy"]
    values = tuple(map(_number, texts))
    return values if len(values) >= 6 and all(abs(value) <= _LARGEST for value in values) else ()


def _bounds(what: str, element: Element, polygons: Sequence[Sequence[float]]) -> tuple[float, ...]:
    """The box of an object that has no ``<bndbox>``."""
    if len(polygons) < len(element.findall("polygon")):
        raise ValueError(f"{what} has a <polygon> that is not 3 or more corners <x1>, <y1>, ...")
    if not polygons:
        shapes = [f"; a <{child.tag}> is not read" for child in element if child.tag in _SHAPES]
        raise ValueError(f"{what} has no <bndbox> or <polygon>{''.join(shapes[:1])}")
    xs, ys = ([value for each in polygons for value in each[axis::2]] for axis in (0, 1))
    return min(xs), min(ys), max(xs), max(ys)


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
