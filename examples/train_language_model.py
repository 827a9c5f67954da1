"""From JSON Lines to a tiny language model: train on two ranks, stop, and resume on three.

Needs torch and the text extra: python examples/train_language_model.py FOLDER [TOKENIZER EOS]
The tokenizer is GPT-2's by default, from the Hugging Face hub.
"""

import json
import sys
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn

import mindrecord
import mindrecord.dataset as ds

LENGTH, GLOBAL_BATCH, WIDTH, STEPS = 32, 6, 32, 20
CORPORA = {
    "sums": [f"{a} plus {b} is {a + b}" for a in range(20) for b in range(20)],
    "counting": [" ".join(map(str, range(start, start + 3 + start % 9))) for start in range(28)],
}


def convert(folder, tokenizer="openai-community/gpt2", eos="<|endoftext|>"):
    folder.mkdir(parents=True, exist_ok=True)
    for name, texts in CORPORA.items():
        lines = folder / f"{name}.jsonl"
        lines.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
        mindrecord.convert(lines, folder / name, tokenizer=tokenizer, eos=eos, overwrite=True)


def load(folder, ranks, rank):
    ds.config.set_seed(0)
    packs = [ds.MindDataset(folder / name, ["input_ids"]).pack(LENGTH) for name in CORPORA]
    data = ds.mix(packs, weights=[3, 1], num_samples=STEPS * GLOBAL_BATCH)
    return data.shard(ranks, rank).batch(GLOBAL_BATCH // ranks).create_tuple_iterator()


class Model(nn.Module):
    def __init__(self, vocabulary):
        super().__init__()
        self.tokens, self.positions = nn.Embedding(vocabulary, WIDTH), nn.Embedding(LENGTH, WIDTH)
        self.layer = nn.TransformerEncoderLayer(WIDTH, 1, 2 * WIDTH, dropout=0, batch_first=True)
        self.head = nn.Linear(WIDTH, vocabulary)

    def forward(self, ids, positions, segments):
        """The summed loss. A token sees its own document alone, and predicts only within it."""
        is_visible = (segments[:, :, None] == segments[:, None, :]).tril()
        states = self.layer(self.tokens(ids) + self.positions(positions), ~is_visible)
        has_next = positions[:, 1:] > 0
        scores = self.head(states[:, :-1][has_next])
        return nn.functional.cross_entropy(scores, ids[:, 1:][has_next].long(), reduction="sum")


def train(rank, ranks, folder, steps):
    torch.set_num_threads(1)
    torch.manual_seed(0)
    meeting = (folder / "ranks").resolve().as_uri()
    dist.init_process_group("gloo", meeting, rank=rank, world_size=ranks)
    rows = (row for name in CORPORA for row in mindrecord.open(folder / name))
    model = nn.parallel.DistributedDataParallel(Model(1 + max(r["input_ids"].max() for r in rows)))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    batches = load(folder, ranks, rank)
    parts = {"model": model, "optimizer": optimizer, "batches": batches}

    if steps.start:
        for name, state in torch.load(folder / "checkpoint.pt").items():
            parts[name].load_state_dict(state)
    for step in steps:
        optimizer.zero_grad()
        loss = model(*map(torch.from_numpy, next(batches))) / (GLOBAL_BATCH * LENGTH)
        (loss * ranks).backward()  # The ranks' gradients are averaged.
        optimizer.step()
        dist.all_reduce(loss := loss.detach())
        if rank == 0:
            print(f"step {step + 1} on {ranks} ranks: loss {loss:.4f}", flush=True)
    if rank == 0:  # The loader's state is the same on every rank.
        states = {name: part.state_dict() for name, part in parts.items()}
        torch.save(states, folder / "checkpoint.pt")
    dist.destroy_process_group()


def launch(folder, ranks, steps):
    (folder / "ranks").unlink(missing_ok=True)
    # These ranks end without shutting Python down. If a thread of Gloo frees a tensor during that
    # shutdown, PyTorch aborts.
    torch.multiprocessing.start_processes(
        train, (ranks, folder, steps), nprocs=ranks, start_method="forkserver"
    )


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    convert(folder, *sys.argv[2:])
    launch(folder, 2, range(STEPS // 2))
    launch(folder, 3, range(STEPS // 2, STEPS))
    print("An unbroken run, to compare:", flush=True)
    launch(folder, 1, range(STEPS))
