"""Train on scikit-learn's handwritten digits, stop in mid-epoch, and resume to the same weights.

Needs torch and scikit-learn: python examples/train_digits.py FOLDER
The digits are the UCI optical recognition set, by E. Alpaydin and C. Kaynak.
"""

import sys
from pathlib import Path

import numpy as np
import torch
from sklearn.datasets import load_digits

import mindrecord
import mindrecord.dataset as ds

EPOCHS = 20


def convert(folder):
    digits = load_digits()
    schema = {"pixels": {"type": "float32", "shape": [64]}, "label": {"type": "int64"}}
    held_out = np.arange(len(digits.target)) % 5 == 0
    for split, rows in ("train", ~held_out), ("test", held_out):
        with mindrecord.create(folder / f"{split}.mindrecord", schema, overwrite=True) as out:
            out.write_batch({"pixels": digits.data[rows] / 16, "label": digits.target[rows]})


def train(folder, stop_at=None, resume=False):
    torch.manual_seed(0)
    ds.config.set_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.ReLU(), torch.nn.Linear(64, 10))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.005)
    batches = iter(ds.MindDataset(folder, split="train").batch(32).repeat(EPOCHS))
    parts = {"model": model, "optimizer": optimizer, "batches": batches}

    if resume:
        for name, state in torch.load(folder / "checkpoint.pt").items():
            parts[name].load_state_dict(state)
    for step, (labels, pixels) in enumerate(batches, start=1):
        optimizer.zero_grad()
        scores = model(torch.from_numpy(pixels))
        torch.nn.functional.cross_entropy(scores, torch.from_numpy(labels)).backward()
        optimizer.step()
        if step == stop_at:
            states = {name: part.state_dict() for name, part in parts.items()}
            torch.save(states, folder / "checkpoint.pt")
            break
    return model


def accuracy(model, folder):
    test = mindrecord.open(folder, split="test")
    batches = torch.utils.data.DataLoader(test, batch_size=128)
    right = sum((model(b["pixels"]).argmax(dim=1) == b["label"]).sum().item() for b in batches)
    return right / len(test)


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    torch.set_num_threads(1)
    convert(folder)
    unbroken = train(folder)
    train(folder, stop_at=200)
    resumed = train(folder, resume=True)
    same = all(map(torch.equal, unbroken.parameters(), resumed.parameters()))
    print(f"test accuracy: {accuracy(resumed, folder):.3f}")
    print(f"same weights as an unbroken run: {same}")
