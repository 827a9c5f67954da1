"""Which fields flag missing values. ``sources.missing`` describes the scheme, and writes it."""

from mindrecord.format.metadata import Metadata
from mindrecord.format.schema import Field, Schema


def flags_of(schema: Schema, metadata: Metadata) -> dict[str, str]:
    """For each field that may be missing, the name of its flag, if both are still in the schema."""
    recorded = metadata.origin.get("missing")
    return {
        name: flag
        for name, flag in (recorded.items() if isinstance(recorded, dict) else ())
        if name in schema and isinstance(flag, str) and _is_flag(schema.fields.get(flag))
    }


def _is_flag(field: Field | None) -> bool:
    return field is not None and field.type.startswith("int") and field.shape is None
