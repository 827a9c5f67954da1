"""Coverage-guided fuzzing of the kernel: ``python -m tests.fuzz.guided KERNEL [libFuzzer flags]``.

On any bytes, each routine must stay inside its buffers and agree with its twin.
"""

import sys
from contextlib import suppress

import atheris
import numpy as np
from PIL import _imaging

from mindrecord.format.rowtable import PLACES
from mindrecord.kernel import plans, twin
from mindrecord.kernel.fault import BadRecord, Verdict
from tests.dataset.operators.checks import encode, noise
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


def permute(kernel, option, data):
    """The data is a key, a count and then the items."""
    if len(data) < 16:
        return None
    key, count, *words = np.frombuffer(data, np.uint64, len(data) // 8).tolist()
    count = 1 + (count >> 2 + option % 62)
    items = np.array([word % count for word in words], np.int64)
    numbers = np.array([word >> 2 for word in words], np.int64)
    kernel.permute(items, count, key)
    kernel.permute_runs(numbers, count, key, bool(option >> 7))
    return items.tolist(), numbers.tolist()


def draw(kernel, option, data):
    """The data is a key, and then the places. Boxes are drawn from their numbers."""
    if len(data) < 16:
        return None
    places = np.frombuffer(data, np.int64, len(data) // 8) & 2**63 - 1
    draws, boxes = np.empty((len(places), 3)), np.empty((len(places), 4), np.int64)
    kernel.draw(places, int(places[0]), draws)
    sizes = 1 + np.stack([places, places >> 24], axis=1) % 2 ** (data[0] % 25)
    scale, ratio = (sorted((1 + byte) / 100 for byte in data[at : at + 2]) for at in (1, 3))
    kernel.draw_boxes(draws, sizes, scale, ratio, option % 12, boxes)
    return draws.tolist(), boxes.tolist()


def pad_texts(kernel, option, data):
    return kernel.pad_texts(bytes(data).decode(errors="surrogateescape").split(chr(option)))


def runs(kernel, option, data):
    """The data is three runs, which may lie outside it, and also their items."""
    if len(data) < 8:
        return None
    sources, counts = np.array(data[:6], np.int64).reshape(2, 3) % 40 - option % 2
    sources, size = (None, 4) if option & 2 else (sources, 1 << (option >> 2) % 4)
    items, length = on_heap(data[: len(data) - len(data) % size]), 1 + data[6] % 90
    per_pack, rows = np.array([data[7] % 4, 3 - data[7] % 4]), np.array([data[7] >> 6, 0])
    out = on_heap(bytes(3 * length * size))
    with suppress(ValueError):
        kernel.lay_runs(items, sources, counts, per_pack, bytes(data[:size]), length, rows, out)
        return bytes(out)
    return None


def render(kernel, option, data):
    """The data is a plan, and then as much as there is of the pixels, the fill and the table."""
    if len(data) < 13:
        return None
    channels, item_size = (1, 2, 3, 3, 4, 12, 5, 3)[option % 8], (0, 1, 2, 4, 8)[data[12] % 5]
    size = [1 + data[0] % 40, 1 + data[1] % 40]
    pixels, fill, table = (
        on_heap(np.resize(np.frombuffer(data[12:], np.uint8), count))
        for count in (size[0] * size[1] * channels, channels, 256 * channels * item_size)
    )
    plan = any_plan(option, data[2:12], 0, size)
    out = on_heap(bytes(int(plan[0, plans.WINDOW][2:].prod()) * channels * (item_size or 1)))
    kernel.render((pixels,), plan, option >> 3 & 3, fill, table, item_size and option >> 7, out)
    return bytes(out)


def any_plan(option, numbers, start, size):
    corner = [numbers[axis] % size[axis] for axis in (0, 1)]
    sides = [1 + numbers[2 + axis] % (size[axis] - corner[axis]) for axis in (0, 1)]
    resized = [1 + number % 50 for number in numbers[4:6]] if option & 32 else sides
    window = [*(n % 64 - 32 for n in numbers[6:8]), *(1 + n % 50 for n in numbers[8:10])]
    return np.array([[0, start, *size, *corner, *sides, *resized, *window, option >> 6 & 1]])


def check_jpeg(compiled, option, data):
    """The data is a plan, and then changes to a file. Where both take it, they must agree."""
    file = bytearray(JPEGS[option % len(JPEGS)])
    for low, high, byte in zip(data[10::3], data[11::3], data[12::3], strict=False):
        file[(256 * high + low) % len(file)] = byte
    files, sizes = (on_heap(file),), np.zeros((1, 2), np.int64)
    compiled.jpeg_sizes(files, sizes)
    if len(data) < 10 or not 0 < sizes.prod() < 2**16:
        return
    compiled.judge_jpegs(files, verdicts := np.full(1, -1))
    assert verdicts[0] in list(Verdict)
    plan = any_plan(option, data, plans.JPEG_FILE, sizes[0].tolist())
    ours, wanted = (on_heap(bytes(3 * int(plan[0, plans.WINDOW][2:].prod()))) for _ in range(2))
    with suppress(BadRecord):
        compiled.render(files, plan, 0, bytes(3), b"", False, ours)
        twin.render(files, plan, 0, bytes(3), b"", False, wanted)
        assert ours == wanted, f"check_jpeg({option}, {bytes(data)})"


ROUTINES = (
    walk,
    unpack,
    decode,
    gather,
    pack,
    frame,
    permute,
    draw,
    pad_texts,
    runs,
    render,
    check_jpeg,
)
JPEGS = [
    encode(noise(20, 37, 3), **options)
    for options in ({}, {"progressive": True}, {"subsampling": 0, "restart_marker_blocks": 2})
]


def outcome(routine, kernel, option, data):
    try:
        return routine(kernel, option, data)
    except BadRecord:
        return "refused"


def main():
    compiled = load_kernel(sys.argv.pop(1))
    assert compiled.link_jpeg(_imaging.__file__)

    def compare(data):
        if len(data) >= 2:
            routine, option, rest = ROUTINES[data[0] % len(ROUTINES)], data[1], on_heap(data[2:])
            if routine is check_jpeg:
                check_jpeg(compiled, option, rest)
                return
            ours, wanted = (outcome(routine, k, option, rest) for k in (compiled, twin))
            assert ours == wanted, f"{routine.__name__}({option}, {data[2:]}): {ours} != {wanted}"

    atheris.Setup(sys.argv, compare)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
