"""What sources build on first use is safe when threads ask for it together."""

import subprocess
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from textwrap import dedent

import mindrecord
from tests.helpers import write

PATIENCE = 60  # Only a failing test waits so long.

# The first thread to build protobuf's classes waits there until the other has begun its own read,
# and has either built them too or had ample time to.
FIRST_READS = """
    import sys, threading
    from concurrent.futures import ThreadPoolExecutor
    from google.protobuf import message_factory
    import mindrecord.dataset as ds

    build, builders, both = message_factory.GetMessages, [], threading.Event()

    def slow_build(files):
        builders.append(None)
        both.set() if builders[1:] else both.wait(0.3)
        return build(files)

    def read(_):
        schema = ds.Schema()
        schema.add_column("n", "int64", [1])
        data = ds.TFRecordDataset(sys.argv[1], schema, shuffle=False)
        together.wait()
        return sum(int(row[0][0]) for row in data)

    message_factory.GetMessages, together = slow_build, threading.Barrier(2)
    print(*ThreadPoolExecutor(2).map(read, range(2)), len(builders))
"""


def test_the_first_tfrecord_reads_share_one_set_of_classes(tmp_path):
    rows = write(tmp_path / "rows", [{"n": n} for n in range(100)], {"n": {"type": "int64"}})
    mindrecord.export(rows, file := tmp_path / "a.tfrecord")
    printed = subprocess.check_output([sys.executable, "-c", dedent(FIRST_READS), file], text=True)
    assert printed.split() == ["4950", "4950", "1"]


def test_the_first_pass_over_a_table_holds_up_no_other_table(tmp_path):
    (tmp_path / "slow.csv").write_text("n,m\n1,2\n,\n")  # The pass warns of its empty row.
    (tmp_path / "quick.csv").write_text("n,m\n1,2\n")
    is_inside, may_leave = threading.Event(), threading.Event()

    def convert(name):
        return mindrecord.convert(tmp_path / f"{name}.csv", tmp_path / name)

    def stay_inside(*_):
        is_inside.set()
        may_leave.wait()

    with warnings.catch_warnings(), ThreadPoolExecutor(2) as pool:
        warnings.simplefilter("always")
        warnings.showwarning = stay_inside
        slow = pool.submit(convert, "slow")
        try:
            assert is_inside.wait(PATIENCE)
            assert pool.submit(convert, "quick").result(PATIENCE) == {"data": 1}
        finally:
            may_leave.set()
        assert slow.result() == {"data": 1}
