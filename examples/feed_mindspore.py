"""Feed a MindSpore model from a converted image folder: python examples/feed_mindspore.py DATASET

Needs mindspore. Batches are NumPy arrays, which become tensors without a copy.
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

model = nn.SequentialCell(
    nn.Conv2d(3, 8, 5, stride=4), nn.ReLU(), nn.Flatten(), nn.Dense(8 * 32**2, data.num_classes())
)
step = nn.TrainOneStepCell(
    nn.WithLossCell(model, nn.CrossEntropyLoss()), nn.Adam(model.trainable_params(), 0.002)
)

for epoch in range(10):
    losses = [float(step(*map(mindspore.Tensor.from_numpy, batch))) for batch in data]
    print(f"epoch {epoch}: loss {sum(losses) / len(losses):.3f}")
