"""Chat messages, in the forms that OpenAI's API and ShareGPT have made usual."""

import json
import re
from typing import Any, NamedTuple

from mindrecord.format.stored import to_json

_SPEAKER_KEYS = ("role", "from", "speaker")
_TEXT_KEYS = ("content", "value", "text")
_LIST_OF_OBJECTS = re.compile(r"\s*\[\s*\{")


class Turn(NamedTuple):
    speaker: str
    text: str


def turns_of(value: Any) -> list[Turn] | None:
    """None unless it is a list of messages, or the JSON text of one."""
    if isinstance(value, str) and _LIST_OF_OBJECTS.match(value):
        try:
            value = json.loads(value)
        except (ValueError, RecursionError):
            return None
    if not isinstance(value, list) or not value:
        return None
    turns = [turn for turn in map(_turn, value) if turn]
    return turns if len(turns) == len(value) else None


def _turn(message: Any) -> Turn | None:
    """Other keys, such as ``tool_calls``, follow the text, each on its line."""
    if not isinstance(message, dict):
        return None
    speaker = next((key for key in _SPEAKER_KEYS if isinstance(message.get(key), str)), None)
    said = next((key for key in _TEXT_KEYS if key in message), None)
    if speaker is None or (said is None and "tool_calls" not in message):
        return None
    content = message.get(said)
    parts = content if isinstance(content, list) else [] if content is None else [content]
    others = (
        f"{key}: {_text(value)}"
        for key, value in message.items()
        if key not in (speaker, said) and value is not None
    )
    return Turn(message[speaker], "\n".join([*map(_text, parts), *others]))


def _text(part: Any) -> str:
    if isinstance(part, dict) and part.get("type") == "text" and isinstance(part.get("text"), str):
        part = part["text"]
    return part if isinstance(part, str) else to_json(part)
