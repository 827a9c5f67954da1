"""Trains under one of PyTorch's trainers: train_torch.py TRAINER FOLDER OPTIONS_AS_JSON

Each process writes the rows that it has trained on, by epoch. With "stop" it saves a checkpoint
after that many steps, and with "resume" it goes on from there.
"""

import json
import os
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
import torch
from torch.utils.data import DataLoader

import mindrecord.dataset as ds

trainer, folder, options = sys.argv[1], Path(sys.argv[2]), json.loads(sys.argv[3])
rank, ranks = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
EPOCHS, CHECKPOINT = 3, folder / "checkpoint"
seen = defaultdict(list)


def make_loader(sharded=True, in_rows=False):
    from torchdata.stateful_dataloader import StatefulDataLoader

    if "seed" in options:
        ds.config.set_seed(options["seed"])
    shards = {"num_shards": ranks, "shard_id": rank} if sharded and ranks > 1 else {}
    data = ds.NumpySlicesDataset({"id": np.arange(48)}, **shards)
    kind = StatefulDataLoader if options.get("stateful") else DataLoader
    rows, size = (data, 4) if in_rows else (data.batch(4), None)
    return kind(rows.to_torch(), size, **options.get("loader", {}))


def loss_of(model, batch, epoch):
    seen[epoch] += batch["id"].tolist()
    return model(batch["id"].float()[:, None]).sum()


def loop(model, loader, save):
    """It counts epochs only to know when to stop."""
    epoch = steps = 0
    if options.get("resume"):
        state = torch.load(CHECKPOINT)
        loader.load_state_dict(state["loader"])
        epoch = state["epoch"]
    while epoch < EPOCHS:
        for number, batch in enumerate(loader, 1):
            loss_of(model, batch, epoch).backward()
            if (steps := steps + 1) == options.get("stop") and save:
                torch.save({"loader": loader.state_dict(), "epoch": epoch}, CHECKPOINT)
            if number == options.get("limit"):
                break
        epoch += 1


def plain():
    model, loader = torch.nn.Linear(1, 1), make_loader()
    if ranks > 1:
        torch.distributed.init_process_group("gloo")
        model = torch.nn.parallel.DistributedDataParallel(model)
    if options.get("peek") and rank == 0:
        next(iter(loader))
    loop(model, loader, save=rank == 0)


def accelerate():
    from accelerate import Accelerator, DataLoaderConfiguration

    loader = make_loader(options.get("sharded", False), options.get("in_rows", True))
    settings = DataLoaderConfiguration(
        dispatch_batches=options.get("dispatch"),
        use_stateful_dataloader=options.get("stateful", False),
    )
    accelerator = Accelerator(cpu=True, dataloader_config=settings)
    model = accelerator.prepare(torch.nn.Linear(1, 1))
    loader = accelerator.prepare(loader) if options.get("prepare", True) else loader
    if "skip" not in options:
        return loop(model, loader, save=rank == 0)
    first, steps = divmod(options["skip"], len(loader))
    for epoch in range(first, EPOCHS):
        loader.set_epoch(epoch)
        for batch in accelerator.skip_first_batches(loader, steps) if epoch == first else loader:
            loss_of(model, batch, epoch)
    return None


def lightning():
    import lightning

    class Module(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.linear = torch.nn.Linear(1, 1)

        def training_step(self, batch, number):
            return loss_of(self.linear, batch, self.current_epoch)

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0)

    saving = lightning.pytorch.callbacks.ModelCheckpoint(
        folder, "{step}", save_top_k=-1, every_n_train_steps=options.get("every")
    )
    lightning.Trainer(
        accelerator="cpu",
        devices=ranks,
        max_epochs=EPOCHS,
        limit_train_batches=options.get("limit"),
        callbacks=[saving],
        logger=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    ).fit(Module(), make_loader(), ckpt_path=options.get("resume") and folder / options["resume"])


if __name__ == "__main__":
    globals()[trainer]()
    (folder / f"rank{rank}.json").write_text(json.dumps([seen[n] for n in range(EPOCHS)]))
    if torch.distributed.is_initialized():
        os._exit(0)  # If a thread of Gloo frees a tensor while Python shuts down, PyTorch aborts.
