"""The encryption key, which every command on datasets takes."""

import os
from pathlib import Path

import click

_VARIABLE = "MINDRECORD_KEY"


def _use_key(ctx: click.Context, _: click.Parameter, path: Path | None) -> None:
    if path is None and not os.environ.get(_VARIABLE):
        return
    from mindrecord.storage import encryption

    before = encryption.current()
    ctx.call_on_close(lambda: encryption.use(before))
    try:
        key = path.read_text("utf-8-sig").strip() if path else os.environ[_VARIABLE]
        encryption.set_enc_key(key)
    except ValueError:
        raise click.UsageError(
            f"{path or _VARIABLE} must hold a key of 16, 24 or 32 characters."
        ) from None


# Never the key itself as an argument, which other users could read from the process list.
KEY_OPTION = click.Option(
    ["--key-file"],
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    expose_value=False,
    callback=_use_key,
    help=f"Decrypt and encrypt with the key in this file, or else in {_VARIABLE}.",
)
