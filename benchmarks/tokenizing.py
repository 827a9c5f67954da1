"""``convert --tokenizer`` with GPT-2's, beside the bare library and Hugging Face ``datasets``.

Our clock covers everything from JSON Lines to a published dataset, with loading the tokenizer.
Both peers start with the text parsed. The bare library also starts loaded, and keeps nothing.
"""

import json
import os
import shutil
import time
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import OURS, REPEATS, ROOT, call, print_table

DATASETS = ROOT / ".venv-datasets/bin/python"
#: By version of ``tokenizers`` and kind of row, as much text as takes a few seconds.
MEGABYTES = {
    "1.0.1": {"documents": 120, "sentences": 40},
    "0.23.3": {"documents": 24, "sentences": 20},
}
#: The mean number of words in a row.
WORDS = {"documents": 500, "sentences": 25}
_BATCH_ROWS = 1000
_RARE_WORDS = 170_000


def main(scratch: Path, scale: float = 1.0) -> None:
    from huggingface_hub import hf_hub_download

    tokenizer = hf_hub_download("openai-community/gpt2", "tokenizer.json")
    source, dest, table = scratch / "text.jsonl", scratch / "converted", []
    for version, sizes in MEGABYTES.items():
        environment = {
            "PYTHONPATH": str(ROOT / f".venv-tokenizers-{version}"),
            "HF_HUB_OFFLINE": "1",  # Or `datasets` reports its use of the JSON loader.
        }
        for name, megabytes in sizes.items():
            _generate(source, tokenizer, WORDS[name], int(megabytes * scale * 1e6))
            runs = {our_run: OURS, bare_run: OURS, datasets_run: DATASETS}
            rounds = [
                [
                    call(python, run, tokenizer, source, dest, **environment)
                    for run, python in runs.items()
                ]
                for _ in range(REPEATS)
            ]
            [tokens] = {tokens for results in rounds for _, tokens in results}
            ours, bare, mapped = np.min(rounds, axis=0)[:, 0].tolist()
            rates = [tokens / seconds / 1e6 for seconds in (ours, bare, mapped)]
            table.append([f"{version}, {name}", *rates, bare / ours, mapped / ours])
    head = ["tokenizers, rows", "mindrecord", "encode_batch", "datasets"]
    head += ["Ratio to encode_batch", "Ratio to datasets"]
    print_table("Tokenizing, in millions of tokens a second", head, table)


def our_run(tokenizer: str, source: str, dest: str) -> tuple[float, int]:
    from mindrecord import convert
    from mindrecord.sources.formats import format_names
    from mindrecord.storage.opening import open_shards
    from mindrecord.storage.shards.summary import count_tokens

    format_names()  # Imports are outside the clock, as they are for the peers.
    import_module("tokenizers")
    import_module("mindrecord.sources.tables.json_lines")
    import_module("pyarrow").array([])  # This imports pandas, if it is installed.
    shutil.rmtree(dest, ignore_errors=True)
    start = time.perf_counter()
    convert(source, dest, tokenizer=tokenizer)
    return time.perf_counter() - start, count_tokens(open_shards(dest), "input_ids")


def bare_run(tokenizer: str, source: str, _: str) -> tuple[float, int]:
    encode_batch = _load(tokenizer).encode_batch
    with open(source) as lines:
        texts = [json.loads(line)["text"] for line in lines]
    batches = [texts[start : start + _BATCH_ROWS] for start in range(0, len(texts), _BATCH_ROWS)]
    start = time.perf_counter()
    tokens = sum(sum(map(len, encode_batch(batch))) for batch in batches)
    return time.perf_counter() - start, tokens


def datasets_run(tokenizer: str, source: str, dest: str) -> tuple[float, int]:
    import datasets

    def tokenize(batch: dict[str, list[Any]]) -> dict[str, list[list[int]]]:
        return {"input_ids": [encoding.ids for encoding in encode_batch(batch["text"])]}

    datasets.disable_progress_bars()
    import_module("tokenizers")
    shutil.rmtree(dest, ignore_errors=True)
    data = datasets.Dataset.from_json(source, cache_dir=f"{dest}/cache")
    start = time.perf_counter()
    encode_batch = _load(tokenizer).encode_batch
    # Without a fingerprint, it would spend time on hashing the tokenizer.
    data = data.map(tokenize, batched=True, remove_columns="text", new_fingerprint="tokens")
    data.save_to_disk(f"{dest}/saved")
    seconds = time.perf_counter() - start
    return seconds, sum(len(chunk.flatten()) for chunk in data.data["input_ids"].chunks)


def _load(path: str) -> Any:
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(path)
    return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer


def _generate(path: Path, tokenizer: str, mean_words: int, size: int) -> None:
    """Words by Zipf's law: first the vocabulary's own, then compounds that take several tokens."""
    random = np.random.default_rng(0)
    tokens = [t for t in json.loads(Path(tokenizer).read_bytes())["model"]["vocab"] if t.isalpha()]
    common = [f" {token[1:]}" for token in tokens if token[0] == "Ġ" and token[1:].isascii()]
    endings = [token for token in tokens if token.isascii() and token.islower()]
    rare = np.char.add(random.choice(common, _RARE_WORDS), random.choice(endings, _RARE_WORDS))
    marks = [",", ".", ".\n", ":", "’s", ' "', " 1984", " café"]
    words = np.array(
        [*common[:2], *marks[:2], *common[2:40], *marks[2:], *common[40:], *rare.tolist()], object
    )
    shares = (1 / np.arange(2, len(words) + 2)).cumsum()
    stream = words[shares.searchsorted(random.uniform(0, shares[-1], size // 5))].tolist()
    with path.open("w") as file:
        start = written = row = 0
        while written < size and start < len(stream):
            stop = start + int(random.integers(mean_words // 5, mean_words * 9 // 5))
            written += file.write(
                json.dumps({"id": row, "text": "".join(stream[start:stop])}) + "\n"
            )
            start, row = stop, row + 1
    os.sync()
