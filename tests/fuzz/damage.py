"""Seeded damage to datasets, under a cap on memory and time: ``python -m tests.fuzz.damage``.

Damage to a dataset of ours must give the right rows or our own error. MindSpore's have no
checksums, so there a wrong row is allowed, but no crash or hang.
"""

import argparse
import faulthandler
import os
import pickle
import random
import re
import resource
import shutil
import sys
import tempfile
import warnings
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np

import mindrecord
from mindrecord import DataError, kernel
from mindrecord.format.batch import to_rows
from mindrecord.format.decoding import Form
from mindrecord.format.header import PREFIX, json_length
from mindrecord.storage.encryption import set_enc_key
from mindrecord.storage.opening import open_shards
from mindrecord.storage.shards.query import matching_rows
from mindrecord.storage.shards.salvage import open_intact
from mindrecord.storage.upkeep.repair import repair
from mindrecord.storage.upkeep.verify import verify
from tests.fuzz.sanitized import HeapFile, load_kernel
from tests.helpers import FIXTURES, make_rows, plain, write, write_shards

MEMORY = 2**29  # Beyond what the process has before the first damage.
SECONDS = 20  # For one damage.
KEY = "0123456789abcdef"  # Also that of the corpus.


class Victim(NamedTuple):
    folder: Path
    rows: list
    #: The stretches that are in use, by kind: file, start and end.
    regions: dict[str, list[tuple[str, int, int]]]
    key: str | None
    #: For an integer index field, a value and the rows that have it.
    search: tuple[dict, list[int]] | None


def victim(folder, key=None):
    set_enc_key(key)
    shards = open_shards(folder)
    regions = {"header": [], "data": [], "index": []}
    for shard in shards.shards:
        name, header = shard.name, shard.header
        regions["index"].append((f"{name}.db", 0, (folder / f"{name}.db").stat().st_size))
        regions["header"].append((name, 0, PREFIX + json_length(shard.file.view)))
        for kind in "raw", "blob":
            places = shard.table[[f"{kind}_offset", f"{kind}_size"]].tolist()
            regions["data"] += [(name, offset, offset + size) for offset, size in places]
        if header.extras and len(shard):
            regions.setdefault("table", []).append((name, header.extras.table_offset, shard.size))
    rows, search = list(mindrecord.open(folder)), None
    for field in shards.blueprint.index_fields:
        if rows and isinstance(value := rows[-1][field], int):
            search = {field: value}, [n for n, row in enumerate(rows) if row[field] == value]
    return Victim(folder, plain(rows), {k: v for k, v in regions.items() if v}, key, search)


def our_victims(root):
    numbers = {"label": {"type": "int32"}, "x": {"type": "float64"}}
    tokens = {"ids": {"type": "int32", "shape": [-1]}}
    write_shards(root / "shards" / "d", make_rows(30, size=4000), 3)
    write(root / "scalars" / "d", [{"label": n % 2, "x": n / 3} for n in range(150)], numbers)
    write(root / "tokens" / "d", [{"ids": np.arange(n * 9) ** 3} for n in range(12)], tokens)
    write(root / "bytes" / "d", [{"b": bytes(n)} for n in range(9)], {"b": {"type": "bytes"}})
    shutil.copytree(FIXTURES / "versions" / "1", root / "every type")
    victims = [victim(folder) for folder in sorted(root.iterdir())]
    set_enc_key(KEY)
    return [*victims, victim(write_shards(root / "sealed" / "d", make_rows(6), 2).parent, KEY)]


def their_victims(corpus):
    folders = sorted(path.parent for path in corpus.glob("mindrecord/*/expected.json"))
    return [victim(folder, KEY if folder.name == "encrypted" else None) for folder in folders]


def damage(victim, folder, choose):
    """Harm one file of the copy in ``folder``, where it matters. Returns the region's kind."""
    region = choose.choice(sorted(victim.regions))
    name, start, end = choose.choice(victim.regions[region])
    content = bytearray((folder / name).read_bytes())
    at = choose.randrange(start, end)
    if region == "index":  # Most of an index is unused, and zero.
        at = next((n for n in range(at, end) if content[n]), at)
    match choose.choice(["flip", "flips", "cut", "zeros"]):
        case "flip":
            content[at] ^= 1 << choose.randrange(8)
        case "flips":
            for _ in range(choose.randint(2, 8)):
                content[choose.randrange(start, end)] ^= choose.randrange(1, 256)
        case "cut":
            del content[at:]
        case "zeros":
            size = choose.choice([4, 8, 64, 512, 4096])
            at -= at % size
            content[at : at + size] = bytes(len(content[at : at + size]))
    (folder / name).write_bytes(content)
    return region


def check(victim, folder, exact):
    """Use the damaged copy in every way. Returns what plain reading made of it."""

    def right(rows):
        assert not exact or plain(rows) == victim.rows, "wrong rows"

    def check_reading():
        right(list(pickle.loads(pickle.dumps(mindrecord.open(folder)))))
        shards = open_shards(folder)
        shards.take(range(len(shards)), form=Form.STACKED)
        if exact and victim.search:
            assert matching_rows(shards, victim.search[0]).tolist() == victim.search[1]

    outcome = "error"
    with suppress(DataError):
        check_reading()
        outcome = "read"
    try:
        reports = verify(folder).values()
        shards, numbers = open_intact(folder)
    except (DataError, mindrecord.UsageError):
        assert outcome == "error" or not exact, "readable, but cannot be verified"
        return outcome
    intact = plain(to_rows(shards.take(numbers, form=Form.WIDE), len(numbers)))
    lossy = any(report.has_losses for report in reports)
    assert outcome == "read" or any(report.problems for report in reports) or not exact
    if exact:
        rest = iter(victim.rows)
        assert all(row in rest for row in intact), "a wrong row passed for intact"
        assert len(intact) == sum(report.rows - report.damaged_rows for report in reports)
        assert lossy or intact == victim.rows, "rows are gone, and verify does not say so"
    try:
        if lossy:
            repair(folder, to=(folder := folder / "saved"))
        else:
            repair(folder)
        assert not any(report.problems for report in verify(folder).values()), "not mended"
        assert plain(mindrecord.open(folder)) == intact, "repair changed the rows"
    except DataError:
        if exact:
            raise
    return outcome


def cap_memory():
    """AddressSanitizer reserves terabytes of addresses, and has a cap of its own."""
    if "ASAN_OPTIONS" not in os.environ and os.path.exists("/proc/self/status"):
        size = int(re.search(r"VmData:\s*(\d+)", Path("/proc/self/status").read_text())[1])
        resource.setrlimit(resource.RLIMIT_DATA, (size * 1024 + MEMORY,) * 2)


def run(victims, exact, seeds, scratch):
    tally = Counter()
    for seed in seeds:
        choose = random.Random(seed)
        chosen, folder = choose.choice(victims), scratch / "damaged"
        shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(chosen.folder, folder, copy_function=shutil.copyfile).chmod(0o755)
        region = damage(chosen, folder, choose)
        set_enc_key(chosen.key)
        # Only the last of these is left on a terminal, and it tells which damage was fatal.
        print(f"seed {seed}, {region} of {chosen.folder.name}".ljust(50), end="\r", file=sys.stderr)
        faulthandler.dump_traceback_later(SECONDS, exit=True)
        tally[region, check(chosen, folder, exact)] += 1
    faulthandler.cancel_dump_traceback_later()
    return tally


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int, help="how many damages")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--corpus", type=Path, help="damage MindSpore's files in here, not ours")
    parser.add_argument("--kernel", help="a build of the kernel with AddressSanitizer")
    options = parser.parse_args()
    if options.kernel:
        kernel.active = load_kernel(options.kernel)
        # The sanitizer sees a read past the end of the heap's blocks, but not past a file's.
        mock.patch("mindrecord.storage.shards.shard.MappedFile", HeapFile).start()
    faulthandler.enable()
    warnings.simplefilter("ignore", mindrecord.MindRecordWarning)
    with tempfile.TemporaryDirectory() as scratch, mock.patch("os.fsync", lambda _: None):
        root, exact = Path(scratch), options.corpus is None
        victims = our_victims(root) if exact else their_victims(options.corpus.absolute())
        cap_memory()
        tally = run(victims, exact, range(options.first, options.first + options.count), root)
    print(f"\n{tally.total()} damages to {'our' if exact else 'their'} files; {kernel.active.NAME}")
    for (region, outcome), count in sorted(tally.items()):
        print(f"  {region} {outcome}: {count}")


if __name__ == "__main__":
    main()
