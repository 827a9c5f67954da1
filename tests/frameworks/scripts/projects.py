"""Runs public projects' input pipelines as they are: projects.py PROJECT FOLDER OUTPUT

It saves each pipeline's batches. Those whose name begins with "random" draw.
"""

import sys
from pathlib import Path

import numpy as np

project, folder, output = sys.argv[1:]


def mindcv():
    from mindcv.data import create_dataset, create_loader, create_transforms

    def loader(training, source=None, steps=None, **options):
        data = create_dataset(root=f"{folder}/shapes", shuffle=training, **source or {})
        steps = create_transforms("imagenet", 32, training, **steps or {})
        return create_loader(
            data, 8, is_training=training, transform=steps, num_classes=8, **options
        )

    yield "evaluation", loader(False, {"split": "val"})
    yield "one rank", loader(False, {"num_shards": 2, "shard_id": 1}, {"interpolation": "bicubic"})
    yield "random", loader(True, None, {"color_jitter": 0.4, "vflip": 0.5, "re_prob": 0.5})
    yield "random mixup", loader(True, {"num_aug_repeats": 3}, mixup=0.2, cutmix=1.0, cutmix_prob=1)
    for policy in "autoaug", "randaug-m9-mstd0.5", "trivialaugwide", "augmix", "3a":
        yield f"random {policy}", loader(True, None, {"auto_augment": policy})


def mindyolo():
    from mindyolo.data import COCODataset, create_loader

    def loader(training, steps, **options):
        rows = COCODataset(f"{folder}/yolo/images", 64, steps, training, training, batch_size=4)
        collate = rows.train_collate_fn if training else rows.test_collate_fn
        columns = rows.column_names_getitem, rows.column_names_collate
        return create_loader(rows, collate, *columns, 4, num_parallel_workers=2, **options)

    pixels = [{"func_name": "image_norm"}, {"func_name": "image_transpose"}]
    labels = [{"func_name": "label_norm", "xyxy2xywh_": True}, {"func_name": "label_pad"}]
    boxed = {"func_name": "letterbox", "scaleup": False}
    yield "evaluation", loader(False, [{**boxed, "only_image": True}, *pixels], shuffle=False)
    yield "training", loader(True, [boxed, *labels, *pixels], shuffle=False, epoch_size=2)
    drawn = [
        {"func_name": name} for name in ("mosaic", "random_perspective", "hsv_augment", "fliplr")
    ]
    drawn.insert(1, {"func_name": "resample_segments"})
    yield "random", loader(True, [*drawn, *labels, *pixels], python_multiprocessing=True)


def mindformers():
    from mindformers.dataset import CausalLanguageModelDataset
    from mindformers.tools.register import MindFormerConfig

    def loader(shuffle=False, **options):
        source = {"type": "MindDataset", "dataset_dir": f"{folder}/tokens", "shuffle": shuffle}
        common = {
            "input_columns": ["input_ids"],
            "batch_size": 4,
            "drop_remainder": True,
            "seed": 0,
        }
        return CausalLanguageModelDataset(MindFormerConfig(data_loader=source, **common, **options))

    yield "plain", loader(repeat=2)
    columns = ["input_ids", "position_ids", "attention_mask"]
    yield "documents", loader(eod_reset=True, eod_token_id=3, output_columns=columns)
    yield "padded", loader(dynamic_batch=True, divisor=4, remainder=2)
    resumed = loader()
    resumed.set_init_step(3)
    yield "resumed", resumed
    yield "random", loader(shuffle=True)


arrays = {}
for name, data in globals()[project]():
    arrays[f"{name}/size"] = data.get_dataset_size()
    for number, batch in enumerate(data.create_dict_iterator(num_epochs=1)):
        for column, value in batch.items():
            is_text = isinstance(value, np.ndarray)
            arrays[f"{name}/{number}/{column}"] = value if is_text else value.asnumpy()
np.savez(Path(output), **arrays)
print("made by", type(data).__module__.partition(".")[0])
