"""The pipelines with PyTorch's loader and torchvision. This runs in the peers' environment."""

from typing import Any

from benchmarks.pipeline_workloads import (
    MEAN,
    STD,
    WORKLOADS,
    Made,
    cifar_arrays,
    time_second_epoch,
)
from benchmarks.workloads import CORES

NAMES = "imagenet", "imagenet-eval", "thumbnails", "cifar", "generator-large"


class Cifar:
    """As torchvision's CIFAR10, but on our arrays."""

    def __init__(self, transform: Any) -> None:
        self._arrays, self._transform = cifar_arrays(), transform

    def __len__(self) -> int:
        return len(self._arrays["label"])

    def __getitem__(self, index: int) -> tuple[Any, int]:
        from PIL.Image import fromarray

        image, label = (column[index] for column in self._arrays.values())
        return self._transform(fromarray(image)), int(label)


def time_pipeline(name: str, folder: str) -> float:
    from torch.utils.data import DataLoader
    from torchvision import transforms
    from torchvision.datasets import ImageFolder

    def finished(*steps: Any) -> Any:
        terms = ([value / 255 for value in values] for values in (MEAN, STD))
        return transforms.Compose([*steps, transforms.ToTensor(), transforms.Normalize(*terms)])

    flip = transforms.RandomHorizontalFlip()
    if name == "imagenet":
        data = ImageFolder(f"{folder}/photos", finished(transforms.RandomResizedCrop(224), flip))
    elif name == "imagenet-eval":
        steps = finished(transforms.Resize(256), transforms.CenterCrop(224))
        data = ImageFolder(f"{folder}/photos", steps)
    elif name == "thumbnails":
        data = ImageFolder(f"{folder}/thumbnails", finished(transforms.RandomResizedCrop(16), flip))
    elif name == "cifar":
        data = Cifar(finished(transforms.RandomCrop(32, 4), flip))
    else:
        data = Made(name)
    batch = WORKLOADS[name].batch
    batches = DataLoader(data, batch, shuffle=True, num_workers=CORES, persistent_workers=True)
    return time_second_epoch(batches, name)
