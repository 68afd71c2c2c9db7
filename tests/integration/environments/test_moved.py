"""Environments that were moved, copied or zipped, and the commands that gpuenv prints for them."""

import shutil

import pytest

from support.commands import UV, follow, gpuenv, gpuenv_json, run
from support.sandbox import write_package
from support.wheels import make_wheel

ALPHA, MINE = make_wheel("alpha"), make_wheel("mine", script=True)


def moved_with_a_package_of_the_users(sandbox):
    sandbox.lock(ALPHA)
    sandbox.index.publish(MINE)
    sandbox.install()
    sandbox.uv_pip("install", "mine")
    sandbox.venv = sandbox.venv.rename(sandbox.folder / "new place")


@pytest.mark.slow
def test_a_copied_project_is_repaired_from_the_copy(sandbox):
    old, new = write_package(sandbox.folder / "old", "study"), sandbox.folder / "new"
    run(UV, "lock", cwd=old, env=sandbox.env)
    gpuenv("install", "--project", old, "--level=files", env=sandbox.env)
    shutil.copytree(old, new, symlinks=True)
    check = ("check", "--level=files", "--venv", new / ".venv")
    assert "still points to its old place" in gpuenv(*check, "-q").out
    assert follow(gpuenv_json(*check).finding("environment-moved"), sandbox.env, "--level=files").code == 0
    assert run(new / ".venv/bin/python", "-c", "import study; print(study.__file__)").out.startswith(str(new))


def test_the_scripts_of_the_users_own_packages_are_not_forgotten(sandbox):
    moved_with_a_package_of_the_users(sandbox)
    finding = sandbox.install().finding("environment-moved")
    assert finding["evidence"] == ["this holds only for the scripts of mine"]
    assert "--reinstall" in finding["fix"]
    sandbox.uv_pip("install", "--reinstall", "mine")
    sandbox.check("--strict")


def test_exact_holds_for_a_rebuild_too(sandbox):
    moved_with_a_package_of_the_users(sandbox)
    assert "remove mine 1.0" in sandbox.install("--exact", "--dry-run").report["changes"]
    sandbox.install("--exact")
    assert not (sandbox.site / "mine").exists()


@pytest.mark.slow
def test_the_fix_works_after_a_zip_file_and_without_the_lock_file(sandbox):
    lock, options = sandbox.own_lock("requirements.txt", ALPHA)
    digest = sandbox.install_own(*options).report["digest"]
    archive = shutil.make_archive(sandbox.folder / "artifact", "zip", sandbox.venv)
    shutil.rmtree(sandbox.venv)
    shutil.unpack_archive(archive, sandbox.venv)
    lock.unlink()
    assert follow(sandbox.check(code=1).finding("cannot-run"), sandbox.env, "--level=files").code == 0
    assert sandbox.check("--strict").report["digest"] == digest
