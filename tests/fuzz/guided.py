"""Coverage-guided fuzzing of the kernel: ``python -m tests.fuzz.guided KERNEL [libFuzzer flags]``.

On any bytes, each routine must stay inside its buffers and agree with its twin.
"""

import sys

import atheris
import numpy as np

from mindrecord.format.kernel import twin
from mindrecord.format.kernel.fault import BadRecord
from mindrecord.format.rowtable import PLACES
from tests.fuzz.sanitized import load_kernel, on_heap


def two_records(option, data):
    first = len(data) * (option >> 4) // 15
    return np.array([first, len(data) - first] if first < len(data) else [first], np.int64)


def walk(kernel, option, data):
    sizes = np.zeros(option % 8, np.int64)
    return kernel.walk(data, sizes), sizes.tolist()


def unpack(kernel, option, data):
    sizes = two_records(option, data)
    counts = np.zeros_like(sizes)
    packed = bytearray(data) if kernel is twin else data
    return kernel.unpack(packed, sizes, 4 << option % 2, counts), counts.tolist()


def decode(kernel, option, data):
    kinds = "iqfds"[option % 5] + "siqfd"[option // 5 % 5]
    columns = kernel.decode(
        data, two_records(option, data), ("a", "b")[: 1 + option % 2], kinds[: 1 + option % 2]
    )
    # As text, because NaN has many spellings.
    return repr(
        [
            c if k == "s" else np.frombuffer(c, k).tolist()
            for k, c in zip(kinds, columns, strict=False)
        ]
    )


def gather(kernel, option, data):
    """The data is a row table, with or without checksums, and then the file that it points into."""
    stride, blob_fields = PLACES.itemsize + 16 * (option & 1), 1 + (option >> 1) % 3
    if len(data) <= stride:
        return None
    files, spans = (on_heap(data[stride:]),), np.zeros((4, 1), np.int64)
    starts, rows = np.array([0, 1], np.int64), np.array([0], np.int64)
    part = (option >> 3) % (1 + blob_fields)
    kernel.locate(files, (on_heap(data[:stride]),), starts, rows, part, blob_fields, spans)
    verify = bool(option >> 7)
    return (
        spans.tolist(),
        kernel.gather(files, spans, verify),
        kernel.gather_each(files, spans, verify),
    )


def pack(kernel, option, data):
    size = 4 << option % 2
    items = on_heap(data[: len(data) - len(data) % size])
    return kernel.pack(items, two_records(option, range(len(items) // size)), size)


def frame(kernel, option, data):
    columns = tuple((bytes(data[start :: 1 + option % 3]),) for start in range(1 + option % 3))
    checksums = np.zeros((1, len(columns)), np.uint32)
    return kernel.frame(columns, checksums), checksums.tolist()


ROUTINES = walk, unpack, decode, gather, pack, frame


def outcome(routine, kernel, option, data):
    try:
        return routine(kernel, option, data)
    except BadRecord:
        return "refused"


def main():
    compiled = load_kernel(sys.argv.pop(1))

    def compare(data):
        if len(data) >= 2:
            routine, option, rest = ROUTINES[data[0] % len(ROUTINES)], data[1], on_heap(data[2:])
            ours, wanted = (outcome(routine, k, option, rest) for k in (compiled, twin))
            assert ours == wanted, f"{routine.__name__}({option}, {data[2:]}): {ours} != {wanted}"

    atheris.Setup(sys.argv, compare)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
