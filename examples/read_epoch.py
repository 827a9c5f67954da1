"""Read one shuffled epoch of a converted image folder: python examples/read_epoch.py DATASET"""

import sys

import mindrecord.dataset as ds
from mindrecord.dataset import vision

data = ds.MindDataset(sys.argv[1], ["image", "label"], split="train")
classes = {number: name for name, number in data.get_class_indexing().items()}

for images, labels in data.map(vision.Decode(), "image").batch(8):
    print(images.dtype, images.shape, " ".join(classes[label] for label in labels))
