"""What a notebook shows for a dataset."""

from html import escape

from mindrecord.storage.shards.shardset import ShardSet
from mindrecord.storage.shards.summary import field_notes, headline

_FIELDS_SHOWN = 50


def summary_html(shards: ShardSet) -> str:
    """A short table from the headers. It has no colours of its own, so that it suits any theme."""
    blueprint = shards.blueprint
    fields = list(blueprint.schema.fields.values())
    rows = [[field.name, str(field), field_notes(blueprint, field.name)] for field in fields]
    if len(rows) > _FIELDS_SHOWN:
        rows[_FIELDS_SHOWN:] = [[f"and {len(rows) - _FIELDS_SHOWN:,} more", "", ""]]
    body = "".join(
        "<tr>" + "".join(f'<td style="text-align:left">{escape(c)}</td>' for c in row) + "</tr>"
        for row in rows
    )
    description = blueprint.metadata.description
    return (
        # The classes stop MathJax from reading text between dollar signs as a formula.
        '<div class="tex2jax_ignore mathjax_ignore">'
        f"<p><b>{escape(shards.shards[0].path.name)}</b>: {headline(shards)}</p>"
        + (f"<p>{escape(description)}</p>" if description else "")
        + f"<table>{body}</table></div>"
    )
