import os
import socket

from mindrecord.storage import scratch


def test_another_machines_folder_stays_where_locks_do_not_reach_it(tmp_path, monkeypatch):
    monkeypatch.setattr(scratch, "lock_file", lambda *_: True)

    def visit(host):
        monkeypatch.setattr(socket, "gethostname", lambda: host)
        return scratch.scratch_folder(tmp_path)

    with visit("one") as folder:
        (folder / "rows").write_text("in use")
        with visit("two"):
            assert (folder / "rows").read_text() == "in use"
        os.utime(folder / "lock", (0, 0))
        with visit("two"):
            assert not folder.exists()
    with visit("one") as folder, visit("one"):
        assert not folder.exists()
