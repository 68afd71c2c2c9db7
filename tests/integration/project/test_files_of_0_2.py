"""What release 0.2 wrote opens whole: resolved environments, additions to a lock, and sets of locks."""

import functools

import pytest

from support.commands import snapshot
from support.old_release import COMMIT_OF_0_2, OldRelease
from support.stack import stack_fixture  # noqa: F401
from support.wheels import make_wheel

pytestmark = [pytest.mark.history, pytest.mark.slow]


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    return OldRelease(tmp_path_factory.mktemp("release"), COMMIT_OF_0_2)


@pytest.fixture
def old(release, stack):
    stack.publish("tiny", "1.0")
    catalog = f"--catalog={stack.sandbox.catalog}"
    run = functools.partial(release.gpuenv, cwd=stack.folder, env=stack.sandbox.env)
    return lambda *arguments: run(*arguments, catalog)


@pytest.mark.parametrize("kind", ["requirements", "additions"])
def test_an_environment_keeps_its_versions_and_its_digest(stack, old, kind):
    stack.index.publish(small := make_wheel("small"))
    options = ("--with=tiny", "-r" if kind == "requirements" else "--lock", stack.file(small.requirement))
    built = old("install", "--level=files", "--venv", stack.venv, "--target=rocm7", *options)
    stack.publish("tiny", "2.0")
    assert stack.sandbox.check("--quick").report["digest"] == built.report["digest"]
    assert stack.install(*options, "--expect-digest", built.report["digest"]).report["changes"] == []


def test_a_set_of_locks_is_current_and_installs(stack, old):
    old("lock", "create", stack.file("tiny\n"), "-o", "locks", "--target=rocm7")
    before = snapshot(stack.folder / "locks")
    stack.publish("tiny", "2.0")
    assert stack.lock("requirements.txt", "-o", "locks").report["changes"] == []
    assert snapshot(stack.folder / "locks") == before
    stack.install("--lock", "locks")
    assert stack.installed()["tiny"] == "1.0"
