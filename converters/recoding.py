"""How a conversion stores images: as they are, unless it is asked for something else."""

import io
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np

from mindrecord import _arguments as check
from mindrecord.converters.mapping import as_png, without_arrow_types
from mindrecord.errors import Message, UsageError, keyword, warn
from mindrecord.format.batch import Array, Batch, objects, row_count
from mindrecord.format.values import Misfit
from mindrecord.sources.images.signatures import open_with_pillow
from mindrecord.sources.images.tiff import orientation_as_exif
from mindrecord.storage.mapped import Mapped
from mindrecord.storage.source import Source, ignore

if TYPE_CHECKING:
    from PIL.Image import Image

ENCODINGS = ("png", "raw", "jpeg")
DEFAULT_QUALITY = 95
_ENCODE, _MAX_SIDE = keyword("encode"), keyword("max_side")
_KEPT = ("exif", "icc_profile")
_PNG_MODES = ("1", "L", "LA", "P", "RGB", "RGBA", "I;16")
_DEEP_MODES = ("I", "F")  # With their variants: over 8 bits, which a conversion would clip.
_TOO_DEEP = "it has more than 8 bits a channel, which would be lost"
# Their values are labels. All but the first are the columns of WebDataset members.
_MASK = re.compile(r"mask|(?:mask|seg|segmentation|label)s?_(?:png|bmp|tiff?)")
# Hugging Face's tables call their masks so, but such a column may also hold pictures.
_MAYBE_MASK = re.compile(r"(?i)(?:.*_)?(?:mask|seg|segmentation|label|annotation)s?(?:_.*)?")
_EXIF_START = b"Exif\0\0"
_TIFF_BITS_TAG = 258
_JPEG2000_START = b"\xff\x4f\xff\x51"


@dataclass(frozen=True)
class Recoding:
    encode: str | None = None
    quality: int | None = None
    max_side: int | None = None

    def __post_init__(self) -> None:
        if self.encode is not None:
            check.one_of(_ENCODE, self.encode, ENCODINGS)
        if self.quality is not None:
            check.integer(keyword("quality"), self.quality, 1, 100)
            if self.encode != "jpeg":
                raise UsageError(
                    Message(keyword("quality"), " goes with ", keyword("encode", "jpeg"), ".")
                )
        if self.max_side is not None and self.max_side < 1:
            raise UsageError(Message(_MAX_SIDE, f" is a number of pixels, not {self.max_side}."))

    def apply(self, source: Source) -> Source:
        if self == Recoding() or (source.metadata.pixels and self == Recoding("png")):
            return as_png(source)
        if source.metadata.pixels and self == Recoding("raw"):
            return source
        placed = [name for name in source.schema if name == "boxes" or _MASK.fullmatch(name)]
        if self.max_side and placed:
            raise UsageError(
                Message(_MAX_SIDE, f" would leave {min(placed)!r} out of step with the images.")
            )
        samples = _first_images(source)
        if not samples and source.count():
            raise UsageError(
                Message(_ENCODE, " and ", _MAX_SIDE, " apply to images, and this source has none.")
            )
        if self != Recoding("png"):
            for name in filter(_MAYBE_MASK.fullmatch, samples):
                warn(
                    f"{name!r} is re-encoded like any image, which may change its values. If "
                    "these are masks, convert without re-encoding or shrinking."
                )
        shapes, metadata = {}, source.metadata
        if self.encode == "raw":
            shapes = self._shapes(source, samples)
            metadata = without_arrow_types(metadata)
        return Mapped(
            source,
            source.schema,
            partial(self._recode_batch, tuple(samples), shapes),
            metadata=msgspec.structs.replace(metadata, pixels=shapes),
            index_fields=source.index_fields,
        )

    def _shapes(self, source: Source, samples: dict[str, Any]) -> dict[str, tuple[int, ...]]:
        """With -1 for the sides of images that differ. It reads on until it sees that they do."""
        shapes = {name: self._shape(sample) for name, sample in samples.items()}
        for batch in _batches(source):
            for name in shapes:
                for value in batch[name] if shapes[name][0] != -1 else ():
                    with suppress(Exception):  # The scan proper reports it.
                        if self._shape(value) != shapes[name]:
                            shapes[name] = -1, -1, *shapes[name][2:]
            if all(shape[0] == -1 for shape in shapes.values()):
                break
        return shapes

    def _shape(self, sample: bytes | Array) -> tuple[int, ...]:
        image = _open(sample)
        channels = (3,) if isinstance(sample, bytes) else sample.shape[2:]
        return (*reversed(self._size(image)), *channels)

    def _size(self, image: "Image") -> tuple[int, int]:
        scale = min(1, (self.max_side or max(image.size)) / max(image.size))
        return max(1, round(image.width * scale)), max(1, round(image.height * scale))

    def _recode_batch(
        self, names: Sequence[str], shapes: dict[str, tuple[int, ...]], batch: Batch
    ) -> Batch:
        from PIL.Image import DecompressionBombError

        recoded = {}
        for name in names:
            cells = []
            for position, value in enumerate(batch[name]):
                try:
                    cells.append(self._recode(value, shapes.get(name)))
                except (OSError, ValueError, SyntaxError, DecompressionBombError) as error:
                    raise Misfit(position, f"{name!r} cannot be re-encoded: {error}") from None
            recoded[name] = np.stack(cells) if -1 not in shapes.get(name, [-1]) else objects(cells)
        return batch | recoded

    def _recode(self, value: bytes | Array | None, shape: tuple[int, ...] | None) -> Any:
        if value is None or not len(value):
            if shape:
                raise ValueError("it is missing, which plain pixels cannot be")
            return value
        image = _open(value)
        was = {"JPEG": "jpeg", "MPO": "jpeg", "PNG": "png"}.get(image.format or "")
        size = self._size(image)
        if image.format and size == image.size and self.encode in (None, was) and not self.quality:
            return value
        encoding = self.encode or was or "png"
        if was != "jpeg" and getattr(image, "n_frames", 1) > 1:
            raise ValueError("it has several frames")
        extras: dict[str, Any] = {key: image.info[key] for key in _KEPT if key in image.info}
        if "orientation" in image.info:
            extras["exif"] = orientation_as_exif(image.info["orientation"])
        if isinstance(exif := extras.get("exif"), bytes) and exif:  # WebP's lacks the start.
            extras["exif"] = _EXIF_START + exif.removeprefix(_EXIF_START)
        if isinstance(value, bytes) and _is_cut_on_reading(image, value):
            raise ValueError(_TOO_DEEP)
        mode = _mode(image, encoding, shape, shrunk=size != image.size)
        if image.mode == "CMYK" != mode:
            extras.pop("icc_profile", None)
        image = _in_mode(image, mode)
        if size != image.size:
            from PIL.Image import Resampling

            image = image.resize(size, Resampling.LANCZOS)
        if shape:
            if shape[:2] not in ((-1, -1), size[::-1]):
                raise ValueError("its size has changed since the conversion began")
            return np.asarray(image).reshape(*size[::-1], *shape[2:])
        if encoding == "jpeg":
            extras["quality"] = self.quality or DEFAULT_QUALITY
        image.save(file := io.BytesIO(), encoding, **extras)
        return file.getvalue()


def _open(value: bytes | Array) -> "Image":
    from PIL import UnidentifiedImageError

    try:
        return open_with_pillow(value)
    except UnidentifiedImageError:
        raise ValueError("it is not an image") from None


def _is_cut_on_reading(image: "Image", file: bytes) -> bool:
    """Pillow has deep modes only for grey. It reads other images as 8 bits, and does not say so."""
    if image.mode in _DEEP_MODES:
        return False  # `_mode` refuses these.
    return _bits_a_channel(image, file) > (16 if image.mode.startswith("I;16") else 8)


def _bits_a_channel(image: Any, file: bytes) -> int:
    """As the file's header states it. Pillow opens no deep files of the other formats."""
    match image.format:
        case "PNG":
            return file[file.index(b"IHDR") + 12]
        case "TIFF":
            return int(max(image.tag_v2.get(_TIFF_BITS_TAG, [1])))
        case "PPM":
            settings = image.tile[0][3]  # They end in the largest value, unless that is 255.
            return int(settings[-1]).bit_length() if isinstance(settings, tuple) else 8
        case "JPEG2000":
            start = file.index(_JPEG2000_START) + 42  # Three bytes a channel, the depth first.
            depths = file[start : start + 3 * len(image.getbands()) : 3]
            return max(depth % 128 + 1 for depth in depths)
    return 8


def _mode(image: "Image", encoding: str, shape: tuple[int, ...] | None, shrunk: bool) -> str:
    """The colour mode to store ``image`` in."""
    if encoding == "png" and image.mode in _PNG_MODES and not (shrunk and image.mode in ("1", "P")):
        return image.mode
    if image.mode.startswith(_DEEP_MODES):
        raise ValueError(_TOO_DEEP)
    if encoding == "png" and image.has_transparency_data:
        return "RGBA"
    is_grey = shape[2:] in ((), (1,)) if shape else image.mode in ("1", "L", "LA")
    return "L" if is_grey else "RGB"


def _in_mode(image: "Image", mode: str) -> "Image":
    if image.has_transparency_data and mode not in (image.mode, "RGBA"):
        image = image.convert("RGBA")
        if image.getchannel("A").getextrema() != (255, 255):
            raise ValueError("it is partly transparent, which only PNG can keep")
    return image if image.mode == mode else image.convert(mode)


def _batches(source: Source) -> Iterator[Batch]:
    return filter(row_count, (b for part in source.partitions() for b in source.scan(part, ignore)))


def _first_images(source: Source) -> dict[str, Any]:
    """An image from each column that starts with some. A mask's values are labels, and stay."""
    batch = next(_batches(source), {})
    found = {}
    for name, column in batch.items():
        if source.schema[name]["type"] == "bytes" and not _MASK.fullmatch(name):
            for value in column:
                with suppress(Exception):  # The scan proper reports it.
                    _open(value)
                    found[name] = value
                    break
    return found
