"""What the kernel and its twin raise for stored bytes that make no sense."""

from enum import IntEnum


class BadRecord(Exception):
    """The record at ``position`` in a call is damaged. The caller knows its file and row."""

    def __init__(self, position: int, cause: str) -> None:
        super().__init__(position, cause)
        self.position = position
        self.cause = cause


class Verdict(IntEnum):
    """What reading a JPEG file to its end has shown."""

    SOUND = 0
    #: It is unusual or damaged. Whether Pillow decodes it must tell which.
    DOUBTFUL = 1
    #: Some of its picture is lost, though a decoder may make up pixels for that.
    CORRUPT = 2
