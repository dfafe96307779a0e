import os
import stat
from pathlib import Path

import pytest

import rdcodec
from rdcodec.common.filesystem import iter_files, open_atomically, write_atomically

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions and links")


def test_writing_follows_a_link_and_keeps_the_permissions(tmp_path):
    (tmp_path / "file").touch(0o600)
    (tmp_path / "link").symlink_to("file")
    write_atomically(tmp_path / "link", b"new")
    assert (tmp_path / "file").read_bytes() == b"new"
    assert stat.S_IMODE((tmp_path / "file").stat().st_mode) == 0o600


def test_group_permissions_do_not_pass_to_another_group(tmp_path, monkeypatch):
    def deny_change(*_):
        raise PermissionError

    fields = list(tmp_path.stat())
    fields[stat.ST_MODE], fields[stat.ST_GID] = 0o640, fields[stat.ST_GID] + 1
    monkeypatch.setattr(os, "chown", deny_change)
    source_status = os.stat_result(fields, {"st_atime_ns": 0, "st_mtime_ns": 0})
    with open_atomically(tmp_path / "file", source_status):
        pass
    assert stat.S_IMODE((tmp_path / "file").stat().st_mode) == 0o600


def test_an_unreadable_directory_is_reported(tmp_path, monkeypatch):
    def list_directory(path):
        if path.name == "a":
            raise PermissionError(13, "Permission denied")
        return list_unpatched(path)

    for name in "ab":
        (tmp_path / name).mkdir()
        (tmp_path / name / "file").touch()
    list_unpatched, failed_paths = Path.iterdir, []
    monkeypatch.setattr(Path, "iterdir", list_directory)
    files = list(iter_files(tmp_path, on_error=lambda path, _: failed_paths.append(path)))
    assert (files, failed_paths) == ([tmp_path / "b" / "file"], [tmp_path / "a"])
    with pytest.raises(rdcodec.FileAccessError, match="Permission denied"):
        list(iter_files(tmp_path))
