"""Settings for object stores. They come from the environment, which ranks and workers inherit."""

import math
import os
from pathlib import Path

from mindrecord.errors import UsageError


def cache_folder() -> Path:
    if chosen := os.environ.get("MINDRECORD_CACHE_DIR"):
        return Path(chosen).expanduser().absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "mindrecord")


def cache_bytes() -> int:
    return round(_number("MINDRECORD_CACHE_GB", 32) * 10**9)


def retry_seconds() -> float:
    return _number("MINDRECORD_S3_RETRY_SECONDS", 120)


def endpoint() -> str | None:
    return os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL") or None


def region() -> str | None:
    return os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION") or None


def virtual_addressing(by_default: bool) -> bool:
    style = os.environ.get("MINDRECORD_S3_ADDRESSING") or ("virtual" if by_default else "path")
    if style not in ("path", "virtual"):
        raise UsageError(f"MINDRECORD_S3_ADDRESSING is {style!r}. It takes path or virtual.")
    return style == "virtual"


def _number(name: str, default: float) -> float:
    text = os.environ.get(name)
    try:
        number = float(text or default)
    except ValueError:
        number = math.nan
    if not 0 <= number < math.inf:
        raise UsageError(f"{name} is {text!r}. It takes a number, such as {default}.")
    return number
