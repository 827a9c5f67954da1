"""What a dataset's headers say about it, as plain data."""

from typing import Any

from mindrecord.storage.shardset import ShardSet


def summarise(shards: ShardSet) -> dict[str, Any]:
    blueprint, extras = shards.blueprint, [shard.header.extras for shard in shards.shards]
    return {
        "rows": len(shards),
        "schema": dict(blueprint.schema),
        "index_fields": list(blueprint.index_fields),
        "classes": blueprint.metadata.classes,
        "original_names": blueprint.metadata.original_names,
        "description": blueprint.metadata.description,
        "version": blueprint.version,
        "header_size": blueprint.header_size,
        "page_size": blueprint.page_size,
        "checksums": all(extras),
        "dataset_id": extras[0] and extras[0].dataset_id,
        "shards": [
            {
                "name": shard.path.name,
                "rows": len(shard),
                "pages": shard.header.pages,
                "record_bytes": shard.header.stored_bytes,
                "file_bytes": len(shard.file.view),
            }
            for shard in shards.shards
        ],
    }
