"""The columns of the plans that ``render`` takes: int64, with a row for each image."""

#: Which of the sources holds the image.
SOURCE = 0
#: Where in the source its pixels start, or ``JPEG_FILE``.
START = 1
#: Its height and width.
SIZE = slice(2, 4)
#: The top, left, height and width of the part that is used.
BOX = slice(4, 8)
#: The height and width that this part is resized to.
RESIZED = slice(8, 10)
#: The top, left, height and width of the result. It may reach beyond the resized part.
WINDOW = slice(10, 14)
#: Whether left and right then change places.
MIRRORED = 14
COUNT = 15

JPEG_FILE = -1
BORDERS = "constant", "edge", "reflect", "symmetric"
#: The limits of the compiled routine. A channel is one byte of a pixel.
MOST_SIDE, MOST_CHANNELS = 2**24, 64
