"""Turn a text file into batches of padded word ids, and save them as MindRecord.

    python examples/text_pipeline.py sentences.txt out/

Each row of ``out/batches.mindrecord`` is one batch. ``out/vocab.txt`` has a word on each line, in
the order of their ids.
"""

import re
import sys
from pathlib import Path

import mindrecord.dataset as ds
from mindrecord import dtype as mstype
from mindrecord.dataset import text, transforms

VOCAB_SIZE = 30_000
LENGTH = 64  # Longer sentences are cut.
BATCH_SIZE = 32


def words(line: str) -> list[str]:
    return re.findall(r"\w+|[^\w\s]", line.lower())


def main(source: Path, folder: Path) -> None:
    lines = ds.TextFileDataset(source, shuffle=False)
    tokens = lines.map(text.PythonTokenizer(words), input_columns="text")
    vocab = text.Vocab.from_dataset(tokens, top_k=VOCAB_SIZE, special_tokens=["<pad>", "<unk>"])
    pad = vocab.vocab()["<pad>"]

    ids = tokens.map(
        [text.Lookup(vocab, "<unk>"), transforms.PadEnd([LENGTH], pad), transforms.Duplicate()],
        input_columns="text",
        output_columns=["ids", "mask"],
    )
    masked = ids.map(transforms.Mask(transforms.Relational.NE, pad, mstype.int32), "mask")

    folder.mkdir(parents=True, exist_ok=True)
    masked.batch(BATCH_SIZE).save(folder / "batches.mindrecord")
    (folder / "vocab.txt").write_text("".join(f"{word}\n" for word in vocab.vocab()), "utf-8")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), Path(sys.argv[2]))
