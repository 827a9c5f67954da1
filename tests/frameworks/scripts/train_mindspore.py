"""An ordinary MindSpore script. It prints a digest of the weights for each way of training."""

import hashlib
import sys

import mindspore as ms
import mindspore.dataset as ds
import numpy as np
from mindspore import nn
from mindspore.dataset import transforms, vision
from mindspore.train import Callback, Model

folder, shuffle = sys.argv[1], sys.argv[2] == "shuffled"


def pipeline(split):
    data = ds.MindDataset(f"{folder}/{split}.mindrecord", ["image", "label"], shuffle=shuffle)
    steps = [vision.Decode(), vision.Resize(20), vision.CenterCrop(16)]
    steps += [vision.RandomHorizontalFlip(), vision.RandomColorAdjust(0.2)] if shuffle else []
    data = data.map([*steps, vision.Normalize([128] * 3, [64] * 3), vision.HWC2CHW()], "image")
    return data.map(transforms.TypeCast(ms.int32), "label").batch(8)


class Steps(Callback):
    count = 0

    def on_train_step_end(self, run_context):
        self.count += 1


for sinks, fits in (False, False), (True, False), (True, True):
    ms.set_seed(1)
    net = nn.SequentialCell(nn.Flatten(), nn.Dense(3 * 16 * 16, 8))
    loss, optimizer = nn.CrossEntropyLoss(), nn.SGD(net.trainable_params(), 0.01)
    model, steps = Model(net, loss, optimizer, metrics={"loss"}), Steps()
    if fits:
        model.fit(3, pipeline("train"), pipeline("val"), callbacks=[steps], dataset_sink_mode=True)
    else:
        model.train(3, pipeline("train"), callbacks=[steps], dataset_sink_mode=sinks)
    weights = np.concatenate([each.asnumpy().ravel() for each in net.trainable_params()])
    result = model.eval(pipeline("val"), dataset_sink_mode=sinks)["loss"]
    print("trained", steps.count, hashlib.sha1(weights).hexdigest(), f"{result:.5f}")
