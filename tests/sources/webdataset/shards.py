"""Tar files for the tests of WebDataset."""

import io
import tarfile

import mindrecord


def pack(path, members, format=tarfile.PAX_FORMAT):
    """``members`` is a dict or pairs: a name or a ``TarInfo``, and the content."""
    path.parent.mkdir(parents=True, exist_ok=True)
    mode = {".gz": "w:gz", ".tgz": "w:gz", ".bz2": "w:bz2", ".xz": "w:xz"}.get(path.suffix, "w")
    with tarfile.open(path, mode, format=format) as tar:
        for name, content in members.items() if isinstance(members, dict) else members:
            header = name if isinstance(name, tarfile.TarInfo) else tarfile.TarInfo(name)
            header.size = len(content)
            tar.addfile(header, io.BytesIO(content))
    return path


def special(name, kind):
    header = tarfile.TarInfo(name)
    header.type, header.linkname = kind, "0.bin"
    return header, b""


def unpack(path):
    with tarfile.open(path) as tar:
        return [(member.name, tar.extractfile(member).read()) for member in tar]


def labelled(numbers, size=10):
    """A sample of two members for each number."""
    pairs = ({f"{n:03}.bin": bytes([n]) * size, f"{n:03}.cls": b"%d" % n} for n in numbers)
    return {name: content for pair in pairs for name, content in pair.items()}


def table(dataset, split=None):
    return mindrecord.open(dataset, split).to_arrow().read_all().to_pydict()
