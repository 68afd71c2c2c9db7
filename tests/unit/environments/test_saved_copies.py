"""What is set aside shares its bytes with no file that somebody may write to later."""

import os

import pytest

from gpuenv._support.set_aside import set_aside
from support.wheels import write


@pytest.mark.parametrize("moved", ["mine", "mine/deep/run.sh"])
def test_a_hard_link_becomes_a_copy_with_the_same_mode_and_time(tmp_path, moved):
    script = write(tmp_path / "venv/mine/deep/run.sh", "my work")
    script.chmod(0o750)
    os.link(script, elsewhere := tmp_path / "in the cache")
    before = script.stat()
    set_aside(str(tmp_path / "venv"), str(tmp_path / "venv" / moved))
    elsewhere.write_text("overwritten")
    (kept,) = (path for path in (tmp_path / "venv").rglob("*") if path.is_file())
    assert (kept.name, kept.read_text()) == ("run.sh", "my work")
    assert (kept.stat().st_mode, kept.stat().st_mtime_ns) == (before.st_mode, before.st_mtime_ns)


def test_a_symbolic_link_stays_one_and_its_target_is_left_alone(tmp_path):
    data = write(tmp_path / "data/grid", "my data")
    os.link(data, tmp_path / "backup")
    (tmp_path / "venv").mkdir()
    for name, target in (("file", data), ("folder", data.parent)):
        (tmp_path / "venv" / name).symlink_to(target)
        set_aside(str(tmp_path / "venv"), str(tmp_path / "venv" / name))
        (kept,) = (tmp_path / "venv/.gpuenv/set-aside").glob(f"*/{name}")
        assert kept.readlink() == target
    assert data.samefile(tmp_path / "backup")
