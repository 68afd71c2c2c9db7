"""uv's cache saves downloads, and nothing that it holds is installed unread."""

import io
import os
import shutil
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.commands import site_of, snapshot
from support.wheels import Wheel, make_wheel, write, write_patch

LARGE, SMALL = "alpha/large.so", "alpha/__init__.py"
ALPHA = make_wheel("alpha", "2.0", {LARGE: "x" * 400_000, SMALL: "old\n"})


@pytest.fixture
def cached(sandbox):
    """One environment links to the cache's files."""
    sandbox.env["UV_LINK_MODE"] = "hardlink"
    sandbox.lock(ALPHA)
    sandbox.digest = sandbox.install().report["digest"]
    return sandbox


def another(sandbox, *arguments, name="second", code=0):
    return sandbox.install(*arguments, venv=sandbox.folder / name, code=code)


def overwrite(file):
    """In place, so in uv's cache too, with its size and its time kept."""
    before = file.stat()
    file.write_bytes(file.read_bytes().upper())
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize(("path", "mode"), [(LARGE, "hardlink"), (SMALL, "symlink"), (LARGE, "copy")])
def test_an_edit_in_the_cache_is_never_installed(cached, path, mode):
    overwrite(cached.site / path)
    cached.env["UV_LINK_MODE"] = mode
    second = another(cached, "--expect-digest", cached.digest)
    assert len(second.findings("cache-bypassed")) == 1
    assert (site_of(cached.folder / "second") / path).read_text().islower()


def test_a_file_that_was_added_to_the_cache_is_never_installed(cached):
    write(next(cached.cache.glob("archive-v*/*/alpha")).parent / "added.pth", "import os\n")
    assert another(cached, "--expect-digest", cached.digest).findings("cache-bypassed")
    assert not (site_of(cached.folder / "second") / "added.pth").exists()


@pytest.mark.slow
def test_an_installed_file_that_was_edited_in_place_is_found_and_repaired(cached):
    overwrite(cached.site / LARGE)
    assert cached.check("--quick", code=1).errors == ["files-damaged"]
    assert cached.install().findings("cache-bypassed")
    cached.check()


def test_a_poisoned_cache_and_no_network_leave_a_sound_environment_as_it_was(cached):
    cached.lock(make_wheel("alpha", "1.0"))
    another(cached)
    before = snapshot(cached.folder / "second")
    overwrite(cached.site / SMALL)
    cached.lock(ALPHA)
    cached.env["UV_OFFLINE"] = "1"
    (error,) = another(cached, code=1).report["findings"]
    assert f"holds a changed {SMALL}" in error["evidence"][0]
    assert snapshot(cached.folder / "second") == before


def test_a_wheel_that_contradicts_its_own_record_changes_nothing(cached):
    before = snapshot(cached.venv)
    honest, other = (make_wheel("alpha", "3.0", {SMALL: text}) for text in ("one\n", "two\n"))
    cached.lock(with_record_of(honest, other))
    assert cached.install(code=1).errors == ["files-damaged"]
    assert snapshot(cached.venv) == before


def with_record_of(source, wheel):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as new:
        for name in zipfile.ZipFile(io.BytesIO(wheel.content)).namelist():
            taken_from = source if name.endswith("/RECORD") else wheel
            new.writestr(name, zipfile.ZipFile(io.BytesIO(taken_from.content)).read(name))
    return Wheel(wheel.filename, buffer.getvalue())


def test_patching_does_not_hide_a_cache_that_was_patched_in_place(cached):
    write_patch(cached.catalog, "mend", ALPHA, {SMALL: ("old\n", "OLD\n")})
    overwrite(cached.site / SMALL)
    second = another(cached)
    assert (len(second.findings("cache-bypassed")), second.patches) == (1, {"mend": "applied"})


@pytest.mark.slow
def test_eight_new_environments_at_once_agree(cached):
    cached.uv("cache", "clean")
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda number: another(cached, name=f"venv{number}"), range(8)))
    assert {result.report["digest"] for result in results} == {cached.digest}


def test_the_index_is_asked_only_if_the_cache_does_not_suffice(cached):
    cached.index.requests.clear()
    assert (another(cached).report["digest"], cached.index.requests) == (cached.digest, [])
    shutil.rmtree(next(cached.cache.glob("simple-v*")))
    assert another(cached, name="third").report["digest"] == cached.digest
    assert cached.index.requests


def test_a_cached_wheel_with_another_hash_than_the_locks_is_not_installed(cached):
    cached.lock(make_wheel("alpha", "2.0", {SMALL: "rebuilt\n"}))
    cached.env["UV_OFFLINE"] = "1"
    (error,) = another(cached, code=1).report["findings"]
    assert "gave the wrong bytes" in error["evidence"][0]
    del cached.env["UV_OFFLINE"]
    another(cached)
    assert (site_of(cached.folder / "second") / SMALL).read_text() == "rebuilt\n"
