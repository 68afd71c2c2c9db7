"""Runs that trust unchanged file metadata."""

import json
import os
import shutil
import sys
import time
from pathlib import Path

import pytest

from gpuenv._support.hashing import Hasher
from support.cases import IDNA, SIX, TINY, in_python
from support.commands import GPUENV, require_user_namespaces, run
from support.wheels import make_wheel, sha256, write, write_patch

ALPHA = make_wheel("alpha")
TRUSTED = "trusted on unchanged metadata"


def test_quick_says_what_it_trusted_and_sees_a_change_that_keeps_size_and_time(sandbox):
    sandbox.lock(ALPHA)
    first = sandbox.install()
    assert TRUSTED not in first.detail("files") + sandbox.check().detail("files")
    for again in (sandbox.check("--quick"), sandbox.install()):
        assert (TRUSTED in again.detail("files"), again.report["digest"]) == (True, first.report["digest"])
    file = sandbox.site / "alpha/__init__.py"
    before = file.stat()
    file.write_bytes(file.read_bytes().replace(b"1.0", b"2.0"))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert sandbox.check("--quick", code=1).errors == ["files-damaged"]
    assert sandbox.install().report["digest"] == first.report["digest"]


@pytest.mark.slow
def test_damage_beneath_the_file_system_needs_a_full_check_whose_fix_works(sandbox):
    sandbox.lock(ALPHA)
    sandbox.env["UV_LINK_MODE"] = "copy"
    sandbox.install()
    file, kept = sandbox.site / "alpha/__init__.py", sandbox.venv / ".gpuenv/identities.json"
    file.write_text("rotten")
    # As if the bytes had changed without a write: the new metadata, with the old hash.
    status, document = file.stat(), json.loads(kept.read_text())
    old = next(digest for identity, digest in document["files"].items() if identity.endswith(file.name))
    document["files"][
        f"{status.st_size} {status.st_ino} {status.st_mtime_ns} {status.st_ctime_ns} {file.name}"
    ] = old
    write(kept, json.dumps(document))
    sandbox.check("--quick")
    assert sandbox.check(code=1).finding("files-damaged")["fix"].endswith("--rehash")
    sandbox.install("--rehash")
    sandbox.check()


@pytest.mark.slow
@pytest.mark.parametrize("text", ['{"schema": 2, "files": [', '{"schema": 1, "files": {}}'])
def test_damaged_or_older_identities_only_cost_time(sandbox, text):
    sandbox.lock(ALPHA)
    sandbox.install()
    write(sandbox.venv / ".gpuenv/identities.json", text)
    assert TRUSTED not in sandbox.check("--quick").detail("files")
    sandbox.install()
    assert TRUSTED in sandbox.check("--quick").detail("files")


def edit_behind_a_link(sandbox):
    (sandbox.site / "six.py").unlink()
    (sandbox.site / "six.py").symlink_to(write(sandbox.folder / "elsewhere.py", "WHO = 'six'\n"))
    sandbox.install()
    (sandbox.folder / "elsewhere.py").write_text("WHO = 'xis'\n")


def damage_bytecode(sandbox):
    in_python(sandbox, "import six")
    sandbox.install()
    os.truncate(bytecode := next(sandbox.site.glob("__pycache__/six.*")), 30)
    return bytecode


CHANGES = {
    "an edit behind a link": edit_behind_a_link,
    "a lost permission": lambda sandbox: (sandbox.venv / "bin/tiny").chmod(0o644),
    "a deleted file": lambda sandbox: (sandbox.site / "idna/core.py").unlink(),
    "a start-up file": lambda sandbox: write(sandbox.site / "mine.pth", "/"),
    "damaged bytecode": damage_bytecode,
    "an unfinished install": lambda sandbox: write(sandbox.venv / ".gpuenv/unfinished.json", "{}"),
    "a new patch": lambda sandbox: write_patch(
        sandbox.catalog, "p", SIX, {"six.py": ("WHO = 'six'\n", "6\n")}
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", CHANGES)
def test_after_a_change_quick_finds_what_a_full_check_does(sandbox, name):
    sandbox.lock(SIX, IDNA, TINY["1.0"])
    sandbox.install()
    CHANGES[name](sandbox)
    options = ("--strict", "--catalog", sandbox.catalog)
    assert sandbox.check("--quick", *options, code=1).errors == sandbox.check(*options, code=1).errors


@pytest.mark.slow
def test_quick_sees_a_python_that_lost_its_library(sandbox):
    base, version = sandbox.folder / "python", f"python3.{sys.version_info.minor}"
    ignored = shutil.ignore_patterns("site-packages", "dist-packages", "test", "__pycache__")
    shutil.copytree(Path(os.__file__).parent, base / "lib" / version, ignore=ignored)
    (base / "bin").mkdir()
    shutil.copy(os.path.realpath(sys.executable), base / "bin" / version)
    sandbox.lock(ALPHA)
    sandbox.install("--python", base / "bin" / version)
    sandbox.check("--quick")
    shutil.rmtree(base / "lib" / version / "encodings")
    assert sandbox.check("--quick", code=1).errors == ["unusable-python"]


@pytest.mark.slow
def test_bytecode_that_was_damaged_under_a_clock_that_went_back_is_found_and_repaired(sandbox):
    sandbox.lock(SIX)
    sandbox.install()
    bytecode, now = damage_bytecode(sandbox), time.time()
    # What such a clock leaves: gpuenv's notes lie in the future, and the damage seems older than they are.
    for note in (sandbox.venv / ".gpuenv").iterdir():
        os.utime(note, (now + 3600, now + 3600))
    os.utime(bytecode, (now - 3600, now - 3600))
    assert in_python(sandbox, "import six").code == 1
    assert TRUSTED not in sandbox.check("--quick", code=1).detail("files")
    sandbox.install()
    assert in_python(sandbox, "import six").code == 0


def test_a_file_from_the_future_is_hashed_and_never_vouched_for(tmp_path, monkeypatch):
    file, hasher, earlier = str(write(tmp_path / "file", "text")), Hasher({}), time.time() - 3600
    assert list(hasher.identities_of(hasher.hash_all([file])).values()) == [sha256(b"text")]
    monkeypatch.setattr(time, "time", lambda: earlier)
    assert (hasher.hash_all([file]), hasher.identities_of([file])) == ({file: sha256(b"text")}, {})


EDIT_AT_ONCE = """
mount -o loop "$0" "$1" || exit 77
venv=$1/venv python=$2; shift 2
for round in 1 2 3 4 5 6; do
    rm -rf "$venv"
    "$@" --venv "$venv" >/dev/null || exit 1
    printf X | dd of="$(echo "$venv"/lib/*/site-packages/alpha/__init__.py)" conv=notrunc status=none
    "$python" -m gpuenv check --quick --strict --venv "$venv" | grep -c "alpha/__init__.py"
done
"""


@pytest.mark.slow
@pytest.mark.skipif(os.geteuid() != 0 or not shutil.which("mkfs.ext4"), reason="needs root and mkfs.ext4")
def test_an_edit_within_the_second_of_the_install_is_seen_where_times_are_whole_seconds(sandbox):
    require_user_namespaces()
    image, mounted = sandbox.folder / "image", sandbox.folder / "mounted"
    mounted.mkdir()
    run("mkfs.ext4", "-q", "-I", "128", image, "16M")
    sandbox.lock(ALPHA)
    install = (*GPUENV, "install", "--target=cuda12", "--level=files", "--catalog", sandbox.catalog)
    script = ("sh", "-c", EDIT_AT_ONCE, image, mounted, sys.executable, *install)
    result = run("unshare", "--mount", *script, env=sandbox.env, code=None)
    if result.code == 77:
        pytest.skip("this machine cannot mount a loop device")
    assert [int(count) > 0 for count in result.out.split()] == [True] * 6, result.text
