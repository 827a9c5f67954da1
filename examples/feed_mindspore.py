"""Feed a MindSpore model from a converted image folder: python examples/feed_mindspore.py DATASET

Needs mindspore. Nothing is patched: ``to_mindspore`` gives it one of its own datasets.
"""

import sys

import mindspore
from mindspore import nn

import mindrecord.dataset as ds
from mindrecord.dataset import vision

mindspore.set_seed(0)
ds.config.set_seed(0)
data = ds.MindDataset(sys.argv[1], ["image", "label"], split="train")
data = data.map([vision.Decode(), vision.ToTensor()], "image").batch(16)

net = nn.SequentialCell(
    nn.Conv2d(3, 8, 5, stride=4), nn.ReLU(), nn.Flatten(), nn.Dense(8 * 32**2, data.num_classes())
)
model = mindspore.Model(net, nn.CrossEntropyLoss(), nn.Adam(net.trainable_params(), 0.002))
model.train(10, data.to_mindspore(), mindspore.LossMonitor(len(data)), dataset_sink_mode=True)
