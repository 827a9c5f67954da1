"""How a conversion stores images: as they are, unless it is asked for something else."""

import io
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np

from mindrecord.converters.mapping import Mapped, as_png, without_arrow_types
from mindrecord.errors import UsageError
from mindrecord.format.batch import Array, Batch, objects, row_count
from mindrecord.format.values import Misfit
from mindrecord.sources.base import Source, ignore

if TYPE_CHECKING:
    from PIL.Image import Image

ENCODINGS = ("png", "raw", "jpeg")
DEFAULT_QUALITY = 95
_KEPT = ("exif", "icc_profile")
_PNG_MODES = ("1", "L", "LA", "P", "RGB", "RGBA", "I;16")
_DEEP_MODES = ("I", "F")  # With their variants: over 8 bits, which a conversion would clip.


@dataclass(frozen=True)
class Recoding:
    encode: str | None = None
    quality: int | None = None
    max_side: int | None = None

    def __post_init__(self) -> None:
        if self.encode not in (None, *ENCODINGS):
            raise UsageError(f"--encode is one of {', '.join(ENCODINGS)}, not {self.encode!r}.")
        if self.quality is not None and (self.encode != "jpeg" or not 1 <= self.quality <= 100):
            raise UsageError("--quality is from 1 to 100, and goes with --encode jpeg.")
        if self.max_side is not None and self.max_side < 1:
            raise UsageError(f"--max-side is a number of pixels, not {self.max_side}.")

    def apply(self, source: Source) -> Source:
        if self == Recoding() or (source.metadata.pixels and self == Recoding("png")):
            return as_png(source)
        if source.metadata.pixels and self == Recoding("raw"):
            return source
        if self.max_side and (placed := {"boxes", "mask"} & source.schema.keys()):
            raise UsageError(f"--max-side would leave {min(placed)!r} out of step with the images.")
        samples = _first_images(source)
        if not samples and source.count():
            raise UsageError("--encode and --max-side apply to images, and this source has none.")
        shapes, metadata = {}, source.metadata
        if self.encode == "raw":
            shapes = {name: self._shape(sample) for name, sample in samples.items()}
            metadata = without_arrow_types(metadata)
        return Mapped(
            source,
            source.schema,
            partial(self._recode_batch, tuple(samples), shapes),
            metadata=msgspec.structs.replace(metadata, pixels=shapes),
            index_fields=source.index_fields,
        )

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
            recoded[name] = np.stack(cells) if shapes else objects(cells)
        return batch | recoded

    def _recode(self, value: bytes | Array, shape: tuple[int, ...] | None) -> Any:
        if not len(value) and not shape:
            return value  # It is missing.
        image = _open(value)
        was = {"JPEG": "jpeg", "MPO": "jpeg", "PNG": "png"}.get(image.format or "")
        size = self._size(image)
        if image.format and size == image.size and self.encode in (None, was) and not self.quality:
            return value
        encoding = self.encode or was or "png"
        if was != "jpeg" and getattr(image, "n_frames", 1) > 1:
            raise ValueError("it has several frames")
        extras: dict[str, Any] = {key: image.info[key] for key in _KEPT if key in image.info}
        mode = _mode(image, encoding, shape, shrunk=size != image.size)
        if image.mode == "CMYK" != mode:
            extras.pop("icc_profile", None)
        image = _in_mode(image, mode)
        if size != image.size:
            from PIL.Image import Resampling

            image = image.resize(size, Resampling.LANCZOS)
        if shape:
            if size != (shape[1], shape[0]):
                raise ValueError(
                    f"--encode raw needs one size, and this is {size[0]}x{size[1]} "
                    f"where the first is {shape[1]}x{shape[0]}"
                )
            return np.asarray(image).reshape(shape)
        if encoding == "jpeg":
            extras["quality"] = self.quality or DEFAULT_QUALITY
        image.save(file := io.BytesIO(), encoding, **extras)
        return file.getvalue()


def _open(value: bytes | Array) -> "Image":
    from PIL import Image, UnidentifiedImageError

    if not isinstance(value, bytes):
        return Image.fromarray(value[..., 0] if value.shape[2:] == (1,) else value)
    try:
        # Named, so that no format which runs an outside program is ever tried.
        return Image.open(
            io.BytesIO(value), formats=("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP")
        )
    except UnidentifiedImageError:
        raise ValueError("it is not an image") from None


def _mode(image: "Image", encoding: str, shape: tuple[int, ...] | None, shrunk: bool) -> str:
    """The colour mode to store ``image`` in."""
    if encoding == "png" and image.mode in _PNG_MODES and not (shrunk and image.mode in ("1", "P")):
        return image.mode
    if image.mode.startswith(_DEEP_MODES):
        raise ValueError("it has more than 8 bits a channel")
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


def _first_images(source: Source) -> dict[str, Any]:
    """An image from each column that starts with some. A mask's values are labels, and stay."""
    batches = (b for part in source.partitions() for b in source.scan(part, ignore))
    batch = next(filter(row_count, batches), {})
    found = {}
    for name, column in batch.items():
        if source.schema[name]["type"] == "bytes" and name != "mask":
            for value in column:
                with suppress(Exception):  # The scan proper reports it.
                    _open(value)
                    found[name] = value
                    break
    return found
