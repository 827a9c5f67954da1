"""Datasets of images: folders, pairs, COCO, YOLO, VOC, manifests, MNIST, CIFAR and CelebA.

Each format's module declares ``FORMATS``. Its sources are ``image_files.ImageFiles``, for a file
for each image, or ``pixels.Pixels``, for many images in one file. ``signatures`` tells images by
their first bytes, for the whole package.

It may import the shared modules of ``sources`` and all below. Of the other families it uses only
``tables``, for the columns of a table that lists images.
"""
