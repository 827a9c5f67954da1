import gzip
import tarfile

import pytest

from mindrecord.sources.webdataset.tar import Damage, members
from tests.sources.webdataset.shards import labelled, pack, special, unpack

FILES = {
    "empty.txt": b"",
    "block.bin": bytes(512),
    "d" * 90 + "/" + "n" * 90 + ".txt": b"long",
    "猫/é.txt": b"x" * 513,
    "\udce9.txt": b"Latin-1",
    "large.bin": bytes(range(256)) * 200,
    "last.txt": b"end",
}


def read(path):
    return [(member.name, member.content) for member in members(path, 2**20)]


def with_field(header, start, field, add=sum):
    header = header[:start] + field + header[start + len(field) :]
    total = add(header[:148] + b" " * 8 + header[156:])
    return header[:148] + b"%06o\0 " % total + header[156:]


@pytest.mark.parametrize("format", [tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
@pytest.mark.parametrize("name", ["a.tar", "a.tgz", "a.tar.bz2", "a.tar.xz"])
def test_it_reads_what_tarfile_reads(tmp_path, format, name):
    path = pack(tmp_path / name, FILES, format).rename(tmp_path / "any.tar")
    assert read(path) == unpack(path) == list(FILES.items())
    assert [(m.name, m.size, m.content) for m in members(path)] == [
        (name, len(content), b"") for name, content in FILES.items()
    ]


def test_the_rarer_forms_of_a_header(tmp_path):
    plain, pax = tarfile.TarInfo("é.txt"), tarfile.TarInfo("pax.txt")
    pax.pax_headers = {"comment": " path=no", "size": "3"}
    header, content = plain.tobuf(tarfile.USTAR_FORMAT), b"abc".ljust(512, b"\0")
    headers = [
        with_field(header, 124, b"\x80" + (3).to_bytes(11, "big")),
        with_field(header, 124, b"         3 \0", lambda data: sum(memoryview(data).cast("b"))),
        tarfile.TarInfo.create_pax_global_header({"comment": "git"}) + pax.tobuf(),
    ]
    (path := tmp_path / "a.tar").write_bytes(content.join([*headers, bytes(1024)]))
    assert read(path) == unpack(path) == [("é.txt", b"abc"), ("é.txt", b"abc"), ("pax.txt", b"abc")]


def test_tar_files_that_were_joined_are_all_read(tmp_path):
    one, other = (pack(tmp_path / f"{n}.tar", labelled([n])).read_bytes() for n in (1, 2))
    (path := tmp_path / "both.tar").write_bytes(one + other)
    assert dict(read(path)) == labelled([1, 2])


@pytest.mark.parametrize("read_up_to", [0, 2**20])
def test_every_cut_is_noticed(tmp_path, read_up_to):
    whole = pack(path := tmp_path / "a.tar", FILES).read_bytes()
    end = len(whole.rstrip(b"\0"))
    for size in [*range(0, 8192, 256), 30_000, end - 1, end + -end % 512]:
        path.write_bytes(whole[:size])
        with pytest.raises(Damage, match="cut short" if size else "empty") as caught:
            list(members(path, read_up_to))
        assert not caught.value.spoils_all


def test_a_bad_header_is_not_taken_for_the_end(tmp_path):
    whole = pack(path := tmp_path / "a.tar", labelled([1])).read_bytes()
    path.write_bytes(whole[:1024] + b"?" + whole[1025:])
    with pytest.raises(Damage, match="header at byte 1,024"):
        read(path)


def test_a_wrong_gzip_checksum_spoils_all(tmp_path):
    whole = pack(path := tmp_path / "a.tgz", labelled([1])).read_bytes()
    path.write_bytes(whole[:-8] + bytes(4) + whole[-4:])
    with pytest.raises(Damage, match="CRC") as caught:
        read(path)
    assert caught.value.spoils_all


def test_sparse_members_are_refused(tmp_path):
    pax = tarfile.TarInfo("GNUSparseFile.1/a.bin")
    pax.pax_headers = {"GNU.sparse.major": "1"}
    for member in special("a.bin", tarfile.GNUTYPE_SPARSE), (pax, b""):
        with pytest.raises(Damage, match="sparse"):
            read(pack(tmp_path / "a.tar", [member]))


def test_compression_has_a_limit(tmp_path):
    header = tarfile.TarInfo("a.bin")
    header.size = 2**31
    (path := tmp_path / "a.tgz").write_bytes(gzip.compress(header.tobuf()))
    with pytest.raises(Damage, match="limit of 1,073,741,824 bytes"):
        read(path)
    for filling in bytes(512), tarfile.TarInfo("a.bin").tobuf():
        path.write_bytes(gzip.compress(filling * 100))
        with pytest.raises(Damage, match="limit of 5,000 bytes"):
            list(members(path, unpack_up_to=5000))
