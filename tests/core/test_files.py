"""Writes that survive being stopped, and that keep a folder as its owner set it up."""

import os
import stat
from concurrent.futures import ThreadPoolExecutor

from anydim.core.files import atomic, write_together


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_every_file_is_on_disk_before_it_is_renamed(tmp_path, monkeypatch):
    synced, renamed = set(), []

    def checked(rename):
        def run(source, destination):
            files = [source] if source.is_file() else tmp_path.glob(f"*/{source.name}/**/*")
            renamed.extend(file.stat().st_ino in synced for file in files)
            rename(source, destination)

        return run

    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.add(os.fstat(descriptor).st_ino))
    for name in ("rename", "replace"):
        monkeypatch.setattr(os, name, checked(getattr(os, name)))
    with atomic(tmp_path / "alone") as scratch:
        scratch.write_text("1")
    write_together(tmp_path / "fit", {"a": b"1", "inner/b": b"2"})
    assert len(renamed) > 4 and all(renamed)
    assert (tmp_path / "fit").stat().st_ino in synced


def test_a_folder_keeps_its_permissions_and_its_other_files(tmp_path):
    write_together(tmp_path, {"a": b"1", "inner/b": b"2"})
    (tmp_path / "mine").write_text("notes")
    modes = {tmp_path: 0o750, tmp_path / "inner": 0o700, tmp_path / "a": 0o600}
    for path, private in modes.items():
        path.chmod(private)
    write_together(tmp_path, {"a": b"3", "inner/b": b"4"})
    assert {path: mode(path) for path in modes} == modes
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["a", "b", "inner", "mine"]


def test_writers_at_the_same_time_leave_one_whole_set(tmp_path):
    sets = [dict.fromkeys("abc", bytes([number])) for number in range(8)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda contents: write_together(tmp_path, contents), sets))
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} in sets
