"""TinyMS's preparation of BERT pre-training data."""

from typing import Any

from mindrecord.dataset.transforms import TypeCast

_INTEGER_COLUMNS = (
    "input_ids",
    "input_mask",
    "segment_ids",
    "next_sentence_labels",
    "masked_lm_positions",
    "masked_lm_ids",
)


class BertDatasetTransform:
    """Casts the six integer columns to int32, and makes full batches."""

    def apply_ds(self, data_set: Any, batch_size: int) -> Any:
        """Cast BERT's six integer columns to int32, and make full batches of ``batch_size``."""
        for column in _INTEGER_COLUMNS:
            data_set = data_set.map(TypeCast("int32"), input_columns=column)
        return data_set.batch(batch_size, drop_remainder=True)


bert_transform = BertDatasetTransform()
