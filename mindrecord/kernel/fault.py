"""What the kernel and its twin raise for stored bytes that make no sense."""


class BadRecord(Exception):
    """The record at ``position`` in a call is damaged. The caller knows its file and row."""

    def __init__(self, position: int, cause: str) -> None:
        super().__init__(position, cause)
        self.position = position
        self.cause = cause
