"""Vocabularies, tokenizers and operators on tokens. Each works in ``map`` and as a plain function.

Offsets count UTF-8 bytes, and ends are exclusive. SentencePiece needs the ``text`` extra. The
general operators of ``transforms`` are here too, as in older scripts.
"""

from mindrecord.dataset._paths import add_aliases as _add_aliases
from mindrecord.dataset.text._bert import BertDatasetTransform, bert_transform
from mindrecord.dataset.text._bert_tokenizer import BertTokenizer, NormalizeForm
from mindrecord.dataset.text._jieba import JiebaMode, JiebaTokenizer
from mindrecord.dataset.text._numbers import ToNumber
from mindrecord.dataset.text._sentencepiece import (
    SentencePieceModel,
    SentencePieceTokenizer,
    SentencePieceVocab,
    SPieceTokenizerLoadType,
    SPieceTokenizerOutType,
)
from mindrecord.dataset.text._sequences import Ngram, SlidingWindow, TruncateSequencePair
from mindrecord.dataset.text._strings import to_bytes, to_str
from mindrecord.dataset.text._tokenizers import (
    PythonTokenizer,
    UnicodeCharTokenizer,
    WordpieceTokenizer,
)
from mindrecord.dataset.text._vocab import Lookup, Vocab
from mindrecord.dataset.transforms import (
    Compose,
    Concatenate,
    Duplicate,
    Fill,
    Mask,
    OneHot,
    PadEnd,
    RandomApply,
    RandomChoice,
    Relational,
    Slice,
    TypeCast,
    Unique,
)

__all__ = [
    "BertDatasetTransform",
    "BertTokenizer",
    "Compose",
    "Concatenate",
    "Duplicate",
    "Fill",
    "JiebaMode",
    "JiebaTokenizer",
    "Lookup",
    "Mask",
    "Ngram",
    "NormalizeForm",
    "OneHot",
    "PadEnd",
    "PythonTokenizer",
    "RandomApply",
    "RandomChoice",
    "Relational",
    "SPieceTokenizerLoadType",
    "SPieceTokenizerOutType",
    "SentencePieceModel",
    "SentencePieceTokenizer",
    "SentencePieceVocab",
    "Slice",
    "SlidingWindow",
    "ToNumber",
    "TruncateSequencePair",
    "TypeCast",
    "UnicodeCharTokenizer",
    "Unique",
    "Vocab",
    "WordpieceTokenizer",
    "bert_transform",
    "to_bytes",
    "to_str",
]

_add_aliases(__name__, "transforms", "utils")
