"""Runs each operation on a small file system, with ever more room, until it succeeds."""

import shutil
import sys
from itertools import count
from pathlib import Path

import mindrecord
from tests.storage.durability.operations import OPERATIONS, check_done, check_whole, prepared

_NO_ROOM = ("No space left", "disk is full", "finishes it")


def main(mount):
    for name, operation in OPERATIONS.items():
        root, filler = prepared(operation, mount / "run"), mount / "filler"
        for room in count(0, 4096):
            filler.write_bytes(bytes(shutil.disk_usage(mount).free - room))
            try:
                operation.run(root)
                break
            except (OSError, mindrecord.DataError) as error:
                assert any(word in str(error) for word in _NO_ROOM), error
                if check_whole(operation, root)[1]:
                    break
            finally:
                filler.unlink()
        assert room > 0
        check_done(operation, root)
        print(name)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
