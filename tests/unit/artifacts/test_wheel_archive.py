"""A damaged or oversized wheel is refused, and never crashes its reader."""

import contextlib
import io
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuenv._wheel import archive as wheel_archive
from gpuenv._wheel.archive import WheelArchive
from gpuenv.errors import InputError


def archive_of(**members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


SOUND = archive_of(one=b"a" * 200, two=b"b")


@given(st.dictionaries(st.integers(0, len(SOUND) - 1), st.integers(0, 255), max_size=3))
def test_mangled_archives_raise_only_input_errors(tmp_path_factory, changes):
    path = tmp_path_factory.getbasetemp() / "mangled.whl"
    path.write_bytes(bytes(changes.get(position, byte) for position, byte in enumerate(SOUND)))
    with contextlib.suppress(InputError):
        archive = WheelArchive(path, path.name)
        assert archive.read("one") == b"a" * 200
        archive.write_copy(io.BytesIO(), str, {})


@pytest.mark.parametrize("limit", ["MAX_MEMBERS", "MAX_UNPACKED_BYTES", "MAX_EDITED_BYTES"])
def test_each_limit_is_named(tmp_path, monkeypatch, limit):
    (path := tmp_path / "a.whl").write_bytes(SOUND)
    monkeypatch.setattr(wheel_archive, limit, 1)
    with pytest.raises(InputError, match="limit"):
        WheelArchive(path, path.name).read("one")
