"""What `diagnose --fix` may and may not do, with small wheels on a loopback index."""

import os
import pty
import subprocess
import sys

import pytest

from support.commands import GPUENV, environ_with, gpuenv_json, rewrite, run, snapshot
from support.sandbox import FORMS
from support.wheels import make_wheel, write, write_patch

FILES = {"cupy/__init__.py": "# the real thing\n", "cupy/more.py": ""}
CUPY = make_wheel("cupy-cuda12x", "99.0.0", FILES, requires=["numpy>=2"])
OTHER = make_wheel("cupy-cuda13x", "99.0.0", {**FILES, "cupy/__init__.py": "# another\n"})
NUMPY = [make_wheel("numpy", version) for version in ("1.0", "2.0", "2.1")]


@pytest.fixture
def theirs(sandbox):
    sandbox.index.publish(CUPY, OTHER, *NUMPY, make_wheel("cupy-cuda12x", "99.1.0", FILES))
    sandbox.index.cache_control = "max-age=3600, immutable"
    sandbox.uv("venv", sandbox.venv)
    sandbox.uv_pip("install", "cupy-cuda12x==99.0.0", "numpy==2.0")
    return sandbox


def diagnose(sandbox, *arguments, code=0):
    return gpuenv_json(
        "diagnose", "--level=files", "--venv", sandbox.venv, *arguments, env=sandbox.env, code=code
    )


def fix(sandbox, code=0):
    return diagnose(sandbox, "--fix", "--yes", code=code)


def frozen(sandbox):
    return sandbox.uv_pip("freeze").out.split()


@pytest.mark.slow
@pytest.mark.parametrize("record_is_lost", [False, True])
def test_versions_stay_and_an_edit_is_set_aside(theirs, record_is_lost):
    before = frozen(theirs)
    if record_is_lost:
        next(theirs.site.glob("cupy*/RECORD")).unlink()
    rewrite(theirs.site / "cupy/__init__.py", b"# my edit\n")
    assert fix(theirs).report["changes"] == ["reinstall cupy-cuda12x 99.0.0"]
    assert frozen(theirs) == before
    assert [path.read_text() for path in (theirs.venv / ".gpuenv/set-aside").rglob("*.py")] == ["# my edit\n"]


def test_a_poisoned_cache_is_bypassed_and_left_as_it_is(theirs):
    (theirs.site / "cupy/__init__.py").write_text("# written through the link\n")
    assert fix(theirs).finding("cache-bypassed")["fix"] == "uv cache clean cupy-cuda12x"
    assert (theirs.site / "cupy/__init__.py").read_text() == FILES["cupy/__init__.py"]
    assert "through" in next(theirs.cache.rglob("cupy/__init__.py")).read_text()


@pytest.mark.slow
@pytest.mark.parametrize("arguments", [(), ("--fix",), ("--fix", "--yes", "--dry-run")])
def test_nothing_changes_without_consent(theirs, arguments):
    (theirs.site / "cupy/more.py").unlink()
    before = snapshot(theirs.venv)
    assert diagnose(theirs, *arguments, code=1).finding("fix-available")["evidence"] == [
        "reinstall cupy-cuda12x 99.0.0"
    ]
    assert snapshot(theirs.venv) == before


@pytest.mark.parametrize(("answer", "code"), [(b"y\n", 0), (b"\n", 1)])
def test_a_terminal_is_asked(theirs, answer, code):
    (theirs.site / "cupy/more.py").unlink()
    keyboard, terminal = pty.openpty()
    os.write(keyboard, answer)
    command = [*GPUENV, "diagnose", "--level=files", "--fix", "--venv", theirs.venv]
    environ = environ_with(theirs.env)
    done = subprocess.run(command, stdin=terminal, env=environ, capture_output=True, text=True, timeout=300)
    os.close(keyboard)
    os.close(terminal)
    assert (done.returncode, "  reinstall cupy-cuda12x 99.0.0\nGo ahead?" in done.stderr) == (code, True)


def test_of_two_cupys_the_required_one_stays(theirs):
    theirs.index.publish(
        make_wheel("study", requires=["cupy-cuda12x"]), make_wheel("rival", requires=["cupy-cuda13x"])
    )
    theirs.uv_pip("install", "study", "rival")
    refused = fix(theirs, code=1)
    assert (
        refused.report["changes"],
        "requires cupy-cuda1" in refused.finding("fix-refused")["summary"],
    ) == ([], True)
    theirs.uv_pip("uninstall", "rival")
    assert fix(theirs).report["cupy"] == {"distribution": "cupy-cuda12x", "version": "99.0.0"}


def test_the_plan_names_no_patch_of_the_cupy_that_it_removes(theirs):
    theirs.index.publish(make_wheel("study", requires=["cupy-cuda12x"]))
    theirs.uv_pip("install", "study", "cupy-cuda13x")
    write_patch(theirs.catalog, "for-the-other", OTHER, {"cupy/__init__.py": ("# another\n", "# mended\n")})
    result = diagnose(theirs, "--fix", "--yes", "--catalog", theirs.catalog)
    assert result.report["changes"] == ["remove cupy-cuda13x 99.0.0", "reinstall cupy-cuda12x 99.0.0"]


def test_a_requirement_is_met_only_within_those_of_other_packages(theirs):
    theirs.index.publish(make_wheel("old", requires=["numpy<2"]), make_wheel("picky", requires=["numpy<2.1"]))
    theirs.uv_pip("install", "--no-deps", "old", "picky", "numpy==1.0")
    result = fix(theirs, code=1)
    assert "old 1.0 needs numpy<2" in result.finding("numpy-mismatch")["evidence"]
    assert "no numpy suits them all" in result.finding("numpy-mismatch")["fix"]
    assert "numpy==1.0" in frozen(theirs)
    theirs.uv_pip("uninstall", "old")
    fix(theirs)
    assert "numpy==2.0" in frozen(theirs)


def test_two_versions_of_one_package(theirs):
    kept = snapshot(theirs.site / "numpy-2.0.dist-info")
    theirs.uv_pip("install", "numpy==2.1")
    for path, content in kept.items():
        write(path, content.decode())
    assert diagnose(theirs, code=1).errors == ["multiple-versions"]
    fix(theirs)
    assert [path.name for path in theirs.site.glob("numpy-*")] == ["numpy-2.1.dist-info"]


def test_an_environment_of_gpuenvs_goes_back_to_its_lock(sandbox):
    sandbox.lock(CUPY, NUMPY[1])
    sandbox.index.publish(OTHER, NUMPY[0])
    digest = sandbox.install().report["digest"]
    sandbox.uv_pip("install", "--no-deps", "cupy-cuda13x", "numpy==1.0")
    assert fix(sandbox).report["digest"] == digest


@pytest.mark.slow
def test_a_system_pythons_packages_are_left_alone(theirs, tmp_path):
    python, user = os.path.realpath(sys.executable), {"PYTHONUSERBASE": tmp_path / "user", **theirs.env}
    site = run(python, "-c", "import site; print(site.getusersitepackages())", env=user).out.strip()
    theirs.uv("pip", "install", "--target", site, "--python", python, "cupy-cuda12x==99.0.0")
    os.unlink(f"{site}/cupy/more.py")
    result = gpuenv_json("diagnose", "--level=files", "--fix", "--yes", "--python", python, env=user, code=1)
    assert "system Python" in result.finding("fix-refused")["summary"]
    assert f"--target={site}" in result.finding("fix-refused")["fix"]
    assert not os.path.exists(f"{site}/cupy/more.py")


def test_mending_a_file_does_not_undo_a_version_that_the_user_chose(sandbox):
    sandbox.lock(CUPY, NUMPY[1])
    sandbox.index.publish(NUMPY[2], make_wheel("study", requires=["numpy>=2.1"]))
    sandbox.install()
    sandbox.uv_pip("install", "study")
    (sandbox.site / "cupy/more.py").unlink()
    fix(sandbox)
    assert "numpy==2.1" in frozen(sandbox)
    sandbox.uv_pip("uninstall", "cupy-cuda12x")
    assert "study 1.0 needs numpy>=2.1" in fix(sandbox, code=1).finding("fix-refused")["summary"]


@pytest.mark.slow
@pytest.mark.parametrize("form", ["target", *FORMS])
def test_it_restores_the_receipt_and_not_the_lock_as_it_is_now(sandbox, form):
    def lock(*wheels):
        if form == "target":
            sandbox.lock(*wheels)
            return ("--target=cuda12",)
        return sandbox.own_lock(form, *wheels)[1]

    digest = sandbox.install_own(*lock(CUPY, NUMPY[1], make_wheel("dropped"))).report["digest"]
    lock(CUPY, NUMPY[2], make_wheel("added"))
    (sandbox.site / "cupy/more.py").unlink()
    (sandbox.site / "numpy/__init__.py").unlink()
    report = fix(sandbox).report
    assert report["changes"][1:] == ["reinstall cupy-cuda12x 99.0.0", "reinstall numpy 2.0"]
    assert (report["digest"], frozen(sandbox)) == (
        digest,
        ["cupy-cuda12x==99.0.0", "dropped==1.0", "numpy==2.0"],
    )


def test_it_needs_no_lock_file_and_announces_every_change(sandbox):
    lock, options = sandbox.own_lock("pylock.toml", CUPY, NUMPY[1])
    digest = sandbox.install_own(*options).report["digest"]
    lock.unlink()
    sandbox.index.publish(OTHER, NUMPY[2])
    sandbox.uv_pip("install", "--no-deps", "cupy-cuda13x", "numpy==2.1")
    planned = diagnose(sandbox, "--fix", "--dry-run", code=1).finding("fix-available")["evidence"]
    assert planned[1:] == [
        "remove cupy-cuda13x 99.0.0",
        "reinstall cupy-cuda12x 99.0.0",
        "move numpy 2.1 back to 2.0",
    ]
    report = fix(sandbox).report
    assert (report["changes"], report["digest"]) == (planned, digest)


def test_without_any_copy_of_the_lock_it_refuses(sandbox):
    lock, options = sandbox.own_lock("requirements.txt", CUPY, NUMPY[1])
    sandbox.install_own(*options)
    sandbox.own_lock("requirements.txt", CUPY, NUMPY[2])
    write(sandbox.venv / ".gpuenv/lock.txt", lock.read_text())
    (sandbox.site / "numpy/__init__.py").unlink()
    result = fix(sandbox, code=1)
    assert "no longer holds the numpy 2.0" in result.finding("fix-refused")["summary"]
    assert (result.report["changes"], "numpy==2.0" in frozen(sandbox)) == ([], True)


@pytest.mark.slow
def test_it_applies_the_patch_of_a_catalog_that_the_install_did_not_have(sandbox):
    sandbox.lock(CUPY, NUMPY[1])
    sandbox.install()
    site = sandbox.folder / "site"
    write_patch(site, "of-the-site", CUPY, {"cupy/__init__.py": (FILES["cupy/__init__.py"], "# patched\n")})
    result = diagnose(sandbox, "--fix", "--yes", "--catalog", site)
    assert (result.patches, (sandbox.site / "cupy/__init__.py").read_text()) == (
        {"of-the-site": "applied"},
        "# patched\n",
    )
    # From now on, the patch belongs to the install.
    (sandbox.site / "cupy/more.py").unlink()
    assert f"--catalog={site}" in sandbox.check(code=1).finding("files-damaged")["fix"]
    assert fix(sandbox).report["digest"] == result.report["digest"]


@pytest.mark.slow
def test_a_damaged_receipt_is_set_aside_and_the_kept_lock_still_guards_the_repair(sandbox):
    sandbox.lock(CUPY, NUMPY[1])
    digest = sandbox.install().report["digest"]
    write(sandbox.venv / ".gpuenv/receipt.json", "{")
    (sandbox.site / "cupy/more.py").unlink()
    assert diagnose(sandbox, code=1).errors == ["receipt-damaged", "files-damaged"]
    sandbox.index.publish(CUPY.repacked())
    sandbox.uv("cache", "clean")
    assert fix(sandbox, code=3).errors == ["hash-mismatch"]
    sandbox.index.publish(CUPY)
    assert fix(sandbox).report["digest"] == digest
    assert b"{" in snapshot(sandbox.venv / ".gpuenv/set-aside").values()
