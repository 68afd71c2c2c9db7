"""Every hash that the user wrote is enforced, and every file is looked up in the allowlist."""

import hashlib

import pytest

from support.bundles import Bundles
from support.commands import snapshot
from support.stack import stack_fixture  # noqa: F401
from support.wheels import Wheel, allowlist_entry, make_wheel, write, write_allowlist

TINY = make_wheel("tiny")
NEW_TINY = TINY.repacked()
WRONG = f"tiny==1.0 --hash={NEW_TINY.hash}\n"
slow = pytest.mark.slow


def judge(sandbox, verdict):
    write_allowlist(sandbox.catalog, allowlist_entry(TINY, NEW_TINY, verdict))


def test_a_bad_file_is_refused_when_its_hash_stands_in_the_lock(sandbox):
    lock = write(sandbox.folder / "l.txt", TINY.requirement)
    sandbox.index.publish(NEW_TINY)
    judge(sandbox, "rebuilt")
    sandbox.install_own("--lock", lock, "--write-lock")
    assert NEW_TINY.hash in lock.read_text()
    judge(sandbox, "bad")
    assert sandbox.install_own("--lock", lock, code=3).errors == ["known-bad-wheel"]
    assert sandbox.check(code=3).errors == ["known-bad-wheel"]
    assert "known-bad-wheel" in sandbox.audit("--lock", lock, code=None).errors
    sandbox.venv = sandbox.folder / "new"
    assert sandbox.install_own("--lock", lock, code=3).errors == ["known-bad-wheel"]
    assert sandbox.install_own("--lock", lock, "--dry-run", code=3).errors == ["known-bad-wheel"]
    assert not sandbox.venv.exists()


def test_check_looks_up_the_repairs_in_the_receipt(sandbox):
    sandbox.index.publish(NEW_TINY)
    judge(sandbox, "same-content")
    sandbox.install_own("--lock", write(sandbox.folder / "l.txt", TINY.requirement))
    judge(sandbox, "bad")
    for options in ((), ("--quick",)):
        result = sandbox.check(*options, code=3)
        assert (result.errors, "accepts the new file" in result.out) == (["known-bad-wheel"], False)


@slow
@pytest.mark.parametrize(
    "line",
    [
        "tiny==1.0",
        f"tiny==1.0 --hash=sha512:{hashlib.sha512(NEW_TINY.content).hexdigest()}",
        f"tiny==1.0 --hash={TINY.hash} --hash={NEW_TINY.hash}",
        "tiny @ {url}",
        "{path}",
    ],
    ids=["no hash", "sha512", "both hashes", "URL", "path"],
)
def test_no_way_of_naming_a_bad_file_installs_it(sandbox, line):
    sandbox.index.publish(NEW_TINY)
    NEW_TINY.save(sandbox.folder)
    judge(sandbox, "bad")
    text = line.format(
        url=sandbox.index.url_of(f"files/{TINY.filename}"), path=sandbox.folder / TINY.filename
    )
    lock = write(sandbox.folder / "l.txt", text)
    assert sandbox.install_own("--lock", lock, code=3).errors == ["known-bad-wheel"]


def test_a_bad_file_gets_into_no_bundle(sandbox):
    sandbox.lock(make_wheel("cupy-cuda12x", "99.0"), NEW_TINY)
    judge(sandbox, "bad")
    assert Bundles(sandbox).make(code=3).errors == ["known-bad-wheel"]


@pytest.mark.parametrize(
    "top",
    [
        "tiny\n-c h.txt\n",
        "-r {server}h.txt\n",
        pytest.param("-r h.txt\n", marks=slow),
        pytest.param("tiny\n--constraint={server}h.txt\n", marks=slow),
        pytest.param("-r {server}outer.txt\n", marks=slow),
        pytest.param("-r ${{NAME}}.txt\n", marks=slow),
        pytest.param("needs-tiny\n-c h.txt\n", marks=slow),
        pytest.param(f"{TINY.requirement}-c h.txt\n", marks=slow),
        pytest.param(
            f"tiny @ {{server}}files/{TINY.filename}#{NEW_TINY.hash.replace(':', '=')}\n", marks=slow
        ),
        pytest.param(f"tiny @ {{server}}files/{TINY.filename}\n-c h.txt\n", marks=slow),
    ],
    ids=lambda top: " ".join(top.split())[:40],
)
def test_a_wrong_hash_is_refused_however_its_line_is_reached(stack, top):
    stack.index.publish(TINY)
    stack.publish("needs-tiny", "1.0", "tiny")
    stack.index.files |= {"h.txt": WRONG.encode(), "outer.txt": b"-r h.txt\n"}
    stack.file(WRONG, "h.txt")
    requirements = stack.file(top.format(server=stack.index.url_of("")))
    assert stack.install("-r", requirements, env={"NAME": "h"}, code=3).errors == ["hash-mismatch"]
    assert not list(stack.venv.glob("lib/*/site-packages/tiny"))


@slow
def test_a_hash_that_is_added_later_is_enforced_and_the_right_one_passes(stack):
    stack.index.publish(TINY)
    requirements = stack.file("tiny\n-c h.txt\n")
    stack.file(TINY.requirement, "h.txt")
    stack.install("-r", requirements)
    stack.file(WRONG, "h.txt")
    assert stack.install("-r", requirements, code=3).errors == ["hash-mismatch"]


@slow
def test_a_require_hashes_line_is_obeyed(stack):
    needs_tiny = make_wheel("needs-tiny", requires=["tiny"])
    stack.index.publish(TINY, needs_tiny)
    requirements = stack.file(f"--require-hashes\n{needs_tiny.requirement}")
    assert stack.install("-r", requirements, code=3).finding("no-hash")["evidence"] == ["tiny 1.0"]
    assert stack.lock(requirements, "-o", "locks", code=3).errors == ["no-hash"]
    stack.install("-r", stack.file(requirements.read_text() + TINY.requirement))


@pytest.mark.parametrize(
    ("command", "upgrade"),
    [
        ("lock", "--upgrade"),
        ("install", "--upgrade"),
        pytest.param("lock", "--upgrade-package=tiny", marks=slow),
        pytest.param("install", "--upgrade-package=tiny", marks=slow),
    ],
)
def test_an_upgrade_takes_a_republished_file_only_through_the_allowlist(stack, command, upgrade):
    def run(*options, code=0):
        if command == "lock":
            return stack.lock("requirements.txt", "-o", stack.venv, *options, code=code)
        return stack.install("-r", "requirements.txt", *options, code=code)

    stack.index.publish(TINY)
    stack.file("tiny==1.0\n")
    run()
    before = snapshot(stack.venv)
    stack.index.publish(NEW_TINY)
    assert TINY.filename in run(upgrade, code=3).finding("hash-mismatch")["summary"]
    assert snapshot(stack.venv) == before
    judge(stack.sandbox, "rebuilt")
    assert TINY.filename in run(upgrade).finding("hash-repaired")["summary"]


@slow
def test_an_upgrade_takes_a_file_that_a_release_has_gained(stack):
    stack.index.publish(TINY)
    stack.lock(stack.file("tiny==1.0\n"), "-o", "locks")
    stack.index.publish(gained := Wheel("tiny-1.0-py311-none-any.whl", NEW_TINY.content))
    result = stack.lock("requirements.txt", "-o", "locks", "--upgrade")
    assert "change the files of tiny in rocm7" in result.report["changes"]
    assert gained.hash in (stack.folder / "locks/rocm7.txt").read_text()
