"""Data that is still in its archive."""

import bz2
import gzip
import io
import shutil
import tarfile
import zipfile

import numpy as np
import pytest

from cli import samples


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache"


def pack(folder, kind):
    return shutil.make_archive(str(folder), kind, folder.parent, folder.name)


def files_in(folder):
    return sorted(path.name for path in folder.rglob("*") if not path.is_dir())


def write_tar(path, *entries):
    """Each entry is the attributes of an empty one."""
    with tarfile.open(path, "w") as archive:
        for attributes in entries:
            entry = tarfile.TarInfo()
            for name, value in attributes.items():
                setattr(entry, name, value)
            archive.addfile(entry)
    return path


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar", "bztar", "xztar"])
def test_an_archive_reads_as_its_folder(export, tmp_path, kind):
    workload = samples.write_workload(tmp_path / "w.json", samples.TINY_CNN)
    folder = samples.write_image_set(tmp_path / "my photos", count=3)
    plain, packed = export(workload, folder), export(workload, pack(folder, kind))
    for read in [plain, packed]:
        del read["data"]["notices"]
    np.testing.assert_equal(packed, plain)


def test_zip_files_from_dropbox_windows_and_macos(export, tmp_path):
    workload = samples.write_workload(tmp_path / "w.json", samples.TINY_CNN)
    folder = samples.write_image_set(tmp_path / "photos", classes=["blé", "Öl"], count=3)
    for encoding in ["cp437", "utf-8"]:
        # zipfile would flag other names than ASCII ones as UTF-8, so these are put in afterwards.
        names = {name: name.encode(encoding) for name in ["blé", "Öl"]}
        stand_ins = {name: "@#"[index] * len(names[name]) + "/photo" for index, name in enumerate(names)}
        packed = io.BytesIO()
        with zipfile.ZipFile(packed, "w") as archive:
            archive.writestr("/", "")
            for file in folder.glob("*/*"):
                archive.write(file, stand_ins[file.parent.name] + file.name)
        contents = packed.getvalue()
        for name, stand_in in stand_ins.items():
            contents = contents.replace(stand_in.encode(), names[name] + b"/photo")
        (tmp_path / "a.zip").write_bytes(contents)
        read = export(workload, tmp_path / "a.zip")
        assert read["data"]["classes"] == ["blé", "Öl"]
        np.testing.assert_equal(read["train"], export(workload, folder)["train"])


def test_deflate64_is_not_called_damage(fails, tmp_path, mlp):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("x.npy", "values")
        archive.filelist[0].compress_type = 9
    fails(["train", mlp, "--data", tmp_path / "a.zip"], "a.zip", "Deflate64", "unpack it yourself")


def test_the_cache_follows_the_archive(plumb, fails, mlp, idx, cache):
    archive = pack(idx, "zip")
    assert f"kept unpacked in {cache}" in plumb("train", mlp, "--data", archive).stderr
    (unpacked,) = cache.rglob("train-labels*")
    before = unpacked.stat().st_mtime_ns
    plumb("train", mlp, "--data", f"{archive}/{idx.name}/")
    assert unpacked.stat().st_mtime_ns == before

    (idx / "train-labels-idx1-ubyte").unlink()
    fails(["train", mlp, "--data", pack(idx, "zip")], f"{archive}/{idx.name}/train-labels", "missing")
    assert files_in(cache) == files_in(idx)


def test_single_files_may_be_compressed_too(export, fails, tmp_path):
    workload = samples.write_workload(tmp_path / "w.json", samples.GRU)
    table, vectors = tmp_path / "reviews.csv.bz2", tmp_path / "vectors.txt.gz"
    table.write_bytes(bz2.compress(b"text,label\n" + b"good film,yes\ndull film,no\n" * 5))
    vectors.write_bytes(gzip.compress(b"film 1 2\n"))
    assert export(workload, table, "--word-vectors", vectors)["start"]["0.weight"].shape[1] == 2

    with zipfile.ZipFile(several := tmp_path / "vectors.zip", "w") as archive:
        archive.writestr("2d.txt", "film 1 2\n")
        archive.writestr("3d.txt", "film 1 2 3\n")
    fails(["train", workload, "--data", table, "--word-vectors", several], several / "2d.txt")
    assert export(workload, table, "--word-vectors", several / "3d.txt")["start"]["0.weight"].shape[1] == 3


def test_a_file_that_tar_stored_as_a_hard_link_is_read(export, tmp_path):
    workload = samples.write_workload(tmp_path / "w.json", samples.TINY_CNN)
    folder = samples.write_image_set(tmp_path / "photos", count=3)
    (folder / "blé/copy.png").hardlink_to(folder / "blé/0.png")
    np.testing.assert_equal(export(workload, pack(folder, "tar"))["train"], export(workload, folder)["train"])


def test_an_archive_cannot_write_outside_its_folder(fails, tmp_path, mlp, cache):
    (own := tmp_path / "own").write_text("mine")
    climbing = "../../../../../own"
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr(climbing, "theirs")
    fails(["train", mlp, "--data", tmp_path / "a.zip"], "a.zip", "outside its folder")
    for entries, cause in [
        ([{"name": "first"}, {"name": climbing}], "outside its folder"),
        ([{"name": str(own)}], "outside its folder"),
        ([{"name": "a", "type": tarfile.LNKTYPE, "linkname": str(own)}, {"name": "a"}], "outside its folder"),
        ([{"name": "a", "type": tarfile.SYMTYPE, "linkname": str(tmp_path)}, {"name": "a/own"}], "a link"),
        ([{"name": "a", "type": tarfile.FIFOTYPE}], "a link or a device"),
        ([{"name": "a"}, {"name": "a/b"}], "cannot be unpacked"),
        ([{"name": "a/" * 40 + "b"}], "nested more than 32"),
    ]:
        fails(["train", mlp, "--data", write_tar(tmp_path / "a.tar", *entries)], "a.tar", cause)
    assert (own.read_text(), files_in(cache)) == ("mine", [])


def test_an_entry_past_the_limit_is_refused_by_its_header(fails, tmp_path, mlp):
    entry = tarfile.TarInfo("x.npy")
    entry.size = 2 << 30
    (tmp_path / "a.tar").write_bytes(entry.tobuf() + bytes(4096))
    fails(["train", mlp, "--data", tmp_path / "a.tar"], "a.tar", "limit")


def test_damage_is_found(fails, tmp_path, mlp, idx, cache):
    tar, stored = io.BytesIO(), io.BytesIO()
    with tarfile.open(fileobj=tar, mode="w") as archive:
        archive.add(idx, "set")
    pixels = (idx / "train-images-idx3-ubyte").read_bytes()
    with zipfile.ZipFile(stored, "w") as archive:
        archive.writestr("train-images-idx3-ubyte", pixels)
    # Not compressed, so that only its checksum shows a changed pixel.
    tgz = gzip.compress(tar.getvalue(), compresslevel=0)
    for name, contents in [
        ("cut.tar.gz", tgz[: len(tgz) // 2]),
        ("changed.tgz", tgz.replace(pixels[-8:], bytes(8))),
        ("changed.zip", stored.getvalue().replace(pixels[-8:], bytes(8))),
        ("cut.zip", stored.getvalue()[:500]),
        ("page.zip", b"<html>Not found</html>"),
    ]:
        (tmp_path / name).write_bytes(contents)
        fails(["train", mlp, "--data", tmp_path / name], name, "damaged")
    assert files_in(cache) == []
