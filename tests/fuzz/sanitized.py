"""What it takes to run a second build of the kernel, made with AddressSanitizer."""

from importlib.util import module_from_spec, spec_from_file_location

import numpy as np

from mindrecord.storage.system import MappedFile


def load_kernel(path):
    return module_from_spec(spec_from_file_location("compiled", path))


def on_heap(data):
    """A copy with no spare byte, so that a read just past its end is caught."""
    return np.frombuffer(data, np.uint8).copy().data


class HeapFile(MappedFile):
    def __init__(self, path, locked=False):
        super().__init__(path, locked)
        self.view = on_heap(self.view).toreadonly()

    def release_pages(self):
        pass
