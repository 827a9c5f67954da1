"""The columns that VOC, COCO and YOLO share. Their ``labels`` is ``image_files.LABELS``."""

from mindrecord.format.schema import Field

#: For each object: xmin, ymin, xmax and ymax, in pixels.
BOXES = Field("boxes", "float32", (-1, 4))
#: The size of the picture that the coordinates refer to.
WIDTH = Field("width", "int32")
HEIGHT = Field("height", "int32")
#: JSON text with an entry for each box, in COCO's form: a list of polygons ``[x1, y1, x2, ...]``
#: in pixels. The list is empty for an object that has only a box.
SEGMENTATION = Field("segmentation", "string")


def keypoints_field(count: int) -> Field:
    """``count`` points a box: x and y in pixels, then 0 (absent), 1 (hidden) or 2 (visible)."""
    return Field("keypoints", "float32", (-1, count, 3))
