import json
import random
import shutil
import subprocess
import sys
import time

import pytest

from support.commands import GPUENV, gpuenv_json, rewrite, snapshot
from support.sandbox import FORMS
from support.wheels import make_wheel, write

ALPHA, BETA = make_wheel("alpha", script=True), make_wheel("beta")
LARGER_ALPHA = make_wheel(
    "alpha", "2.0", {"alpha/__init__.py": "", "alpha/new.py": "", "alpha/data/grid": ""}
)


def test_the_receipt_says_what_was_built(sandbox):
    lock = sandbox.lock(ALPHA, BETA)
    report = sandbox.install().report
    receipt = json.loads((sandbox.venv / ".gpuenv/receipt.json").read_text())
    assert (receipt["schema"], receipt["target"], receipt["digest"]) == (1, "cuda12", report["digest"])
    assert [package["name"] for package in receipt["packages"]] == ["alpha", "beta"]
    assert (sandbox.venv / ".gpuenv/lock.txt").read_text() == lock.read_text()
    assert report["catalogs"][-1] == str(sandbox.catalog)


def test_a_rerun_and_a_check_change_nothing_and_fetch_nothing(sandbox):
    sandbox.lock(ALPHA)
    sandbox.install()
    before, requests = snapshot(sandbox.venv), len(sandbox.index.requests)
    assert sandbox.install().report["changes"] == []
    sandbox.check()
    assert (snapshot(sandbox.venv), len(sandbox.index.requests)) == (before, requests)


def test_the_digest_follows_contents_and_not_the_path(sandbox):
    sandbox.lock(ALPHA)
    digest = sandbox.install().report["digest"]
    assert (
        sandbox.install("--expect-digest", digest.upper(), venv=sandbox.folder / "it's [a] path").report[
            "digest"
        ]
        == digest
    )
    write(sandbox.site / "stray.pth", "")
    assert sandbox.check("--expect-digest", digest, code=1).errors == ["digest-mismatch"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("harm", "error"),
    [
        (lambda site: rewrite(site / "alpha/__init__.py", b"VERSION = '6.6'\n"), "files-damaged"),
        (lambda site: (site / "alpha/__init__.py").unlink(), "files-damaged"),
        (lambda site: (site / "alpha-1.0.dist-info/METADATA").unlink(), "files-damaged"),
        (lambda site: (site / "alpha-1.0.dist-info/RECORD").unlink(), "record-missing"),
        (
            lambda site: rewrite(site / "alpha-1.0.dist-info/RECORD", b"alpha/__init__.py,,\n"),
            "contents-replaced",
        ),
        (lambda site: write(site.parents[2] / ".gpuenv/unfinished.json", ""), "install-unfinished"),
        (lambda site: (site.parents[2] / "bin/python").unlink(), "unusable-python"),
        (lambda site: (site.parents[2] / "pyvenv.cfg").unlink(), "unusable-python"),
        (lambda site: shutil.rmtree(site / "alpha-1.0.dist-info"), "packages-missing"),
    ],
)
def test_check_fails_on_harm_and_install_mends_it(sandbox, harm, error):
    sandbox.lock(ALPHA)
    digest = sandbox.install().report["digest"]
    harm(sandbox.site)
    assert sandbox.check(code=1).errors == [error]
    assert sandbox.install().report["digest"] == digest


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("version", ["1.0", "2.0"], ids=["mended", "upgraded"])
@pytest.mark.slow
def test_a_replaced_wheel_is_downloaded_and_cached_once(sandbox, form, version):
    """Like many mirrors, this index cannot answer "not modified"."""
    sandbox.install_own(*sandbox.own_lock(form, ALPHA)[1])
    (sandbox.site / "alpha/__init__.py").unlink()
    wheel = make_wheel("alpha", version, script=True)
    _, options = sandbox.own_lock(form, wheel)
    sandbox.index.requests.clear()
    assert sandbox.install_own(*options).report["changes"] == [f"install alpha {version}"]
    assert sandbox.index.requests.count(f"/files/{wheel.filename}") == 1
    assert len(list(sandbox.cache.glob("archive-*/*/alpha"))) == 1


def test_a_package_is_replaced_where_uv_keeps_no_cache(sandbox):
    sandbox.env["UV_NO_CACHE"] = "1"
    sandbox.lock(ALPHA)
    digest = sandbox.install().report["digest"]
    (sandbox.site / "alpha/__init__.py").unlink()
    assert sandbox.install().report["digest"] == digest


def test_a_damaged_receipt_is_rewritten_and_a_newer_one_is_respected(sandbox):
    sandbox.lock(ALPHA)
    sandbox.install()
    receipt = write(sandbox.venv / ".gpuenv/receipt.json", "{")
    assert "receipt.json" in sandbox.check(code=2).out
    sandbox.install()
    write(receipt, '{"schema": 2}')
    assert "newer" in sandbox.install(code=2).out


def test_mending_keeps_a_copy_of_the_users_edit(sandbox):
    sandbox.lock(ALPHA)
    sandbox.install()
    rewrite(sandbox.site / "alpha/__init__.py", b"my work\n")
    assert sandbox.install().finding("edits-set-aside")
    assert list(snapshot(sandbox.venv / ".gpuenv/set-aside").values()) == [b"my work\n"]


@pytest.mark.parametrize(
    ("path", "mine", "version"),
    [
        ("alpha/__init__.py", "alpha/__init__.py/notes", "1.0"),
        ("../../../bin/alpha", "../../../bin/alpha/notes", "1.0"),
        ("alpha/new.py", "alpha/new.py/notes", "2.0"),
        ("alpha/data", "alpha/data", "2.0"),
    ],
)
@pytest.mark.slow
def test_what_lies_in_the_place_of_a_wheels_file_or_folder_is_kept(sandbox, path, mine, version):
    sandbox.lock(ALPHA)
    sandbox.install()
    (sandbox.site / path).unlink(missing_ok=True)
    write(sandbox.site / mine, "my work")
    sandbox.lock(ALPHA if version == "1.0" else LARGER_ALPHA)
    result = sandbox.install()
    assert result.finding("edits-set-aside")["evidence"][0].endswith(path.lstrip("./"))
    assert list(snapshot(sandbox.venv / ".gpuenv/set-aside").values()) == [b"my work"]
    assert result.report["digest"] == sandbox.install(venv=sandbox.folder / "new").report["digest"]


def test_a_file_that_the_next_release_makes_a_folder_is_not_the_users(sandbox):
    with_file = make_wheel("alpha", files={"alpha/__init__.py": "", "alpha/data": ""})
    for wheel in (with_file, LARGER_ALPHA, with_file):
        sandbox.lock(wheel)
        assert not sandbox.install().findings("edits-set-aside")


@pytest.mark.parametrize("wheels", [[ALPHA], [LARGER_ALPHA], [BETA]], ids=["mended", "upgraded", "removed"])
@pytest.mark.slow
def test_nothing_is_written_through_a_linked_folder(sandbox, wheels):
    sandbox.lock(ALPHA)
    sandbox.install()
    checkout = (sandbox.site / "alpha").rename(sandbox.folder / "checkout")
    (sandbox.site / "alpha").symlink_to(checkout)
    rewrite(checkout / "__init__.py", b"my work\n")
    sandbox.lock(*wheels)
    assert str(checkout) in sandbox.install(code=1).finding("linked-folder")["summary"]
    assert sandbox.check(code=1).errors == ["files-damaged"]
    (sandbox.site / "alpha").unlink()
    sandbox.install()
    assert list(snapshot(checkout).values()) == [b"my work\n"]


@pytest.mark.parametrize("link_mode", ["hardlink", "copy", "symlink"])
@pytest.mark.parametrize("path", ["alpha/__init__.py", "alpha/new.py"])
@pytest.mark.slow
def test_nothing_is_written_through_a_linked_file(sandbox, path, link_mode):
    sandbox.env["UV_LINK_MODE"] = link_mode
    sandbox.lock(ALPHA)
    sandbox.install()
    (sandbox.site / path).unlink(missing_ok=True)
    (sandbox.site / path).symlink_to(mine := write(sandbox.folder / "mine.py", "my work"))
    sandbox.lock(LARGER_ALPHA)
    sandbox.install()
    assert mine.read_text() == "my work"


def test_the_users_packages_stay_unless_exact(sandbox):
    sandbox.lock(ALPHA, BETA)
    sandbox.index.publish(make_wheel("mine"))
    sandbox.install()
    sandbox.uv_pip("install", "mine")
    sandbox.lock(ALPHA)
    result = sandbox.install()
    assert result.report["changes"] == ["remove beta 1.0"]
    assert "mine 1.0" in result.finding("unlocked-packages")["summary"]
    assert sandbox.install("--exact").report["changes"] == ["remove mine 1.0"]


def test_the_same_version_from_other_bytes_is_replaced(sandbox):
    sandbox.lock(ALPHA)
    digest = sandbox.install().report["digest"]
    other = sandbox.folder / ALPHA.filename
    other.write_bytes(make_wheel("alpha", files={"alpha/__init__.py": "other = 1\n"}).content)
    sandbox.uv_pip("install", "--reinstall", other)
    assert sandbox.check(code=1).errors == ["contents-replaced"]
    assert sandbox.install().report["digest"] == digest


@pytest.mark.parametrize("kind", ["folder", "file"])
def test_what_is_not_a_venv_is_never_replaced(sandbox, kind):
    sandbox.lock(ALPHA)
    kept = write(sandbox.venv / "thesis.tex" if kind == "folder" else sandbox.venv, "years of work")
    before = snapshot(sandbox.folder)
    assert "not a virtual environment" in sandbox.install(code=2).out
    assert kept.exists()
    assert snapshot(sandbox.folder) == before


def test_a_moved_environment_is_named_and_mended(sandbox):
    sandbox.lock(ALPHA)
    digest = sandbox.install(venv=sandbox.folder / "old").report["digest"]
    (sandbox.folder / "old").rename(sandbox.venv)
    assert sandbox.check().finding("environment-moved")
    assert sandbox.install().report["digest"] == digest
    assert all(
        str(sandbox.venv) in (sandbox.venv / "bin" / name).read_text() for name in ("activate", "alpha")
    )


@pytest.mark.slow
def test_a_change_of_python_says_what_it_drops_before_it_does(sandbox):
    sandbox.lock(ALPHA)
    digest = sandbox.install().report["digest"]
    sandbox.index.publish(make_wheel("mine"))
    sandbox.uv_pip("install", "mine")
    # What is left when a cluster retires the Python that the environment was built on.
    sandbox.site.parent.rename(sandbox.venv / "lib/python3.8")
    (sandbox.venv / "bin/python").unlink()
    assert sandbox.install("--dry-run").finding("python-replaced")["evidence"] == [
        "gpuenv did not install: mine 1.0"
    ]
    assert sandbox.install().report["digest"] == digest
    assert not (sandbox.venv / "lib/python3.8").exists()


def test_a_dry_run_writes_nothing(sandbox):
    sandbox.lock(ALPHA)
    result = sandbox.install("--dry-run")
    assert (result.report["changes"], result.report["level"]) == (["install alpha 1.0"], None)
    assert set(result.statuses.values()) == {"not-checked"}
    assert not sandbox.venv.exists()


def test_a_python_that_the_lock_cannot_use_is_named(sandbox):
    write(
        sandbox.catalog / "lockfiles/recipes.toml",
        'schema = 1\nexclude-newer = "2026-01-01"\n[cuda12]\ncupy = "14.2.0"\npython = "<3.10"\n',
    )
    sandbox.lock(ALPHA)
    assert "can be installed on no Python" in sandbox.install("--python", sys.executable, code=2).out


@pytest.mark.slow
def test_an_unshipped_release_is_resolved_once_and_kept(sandbox):
    recipe = 'schema = 1\nexclude-newer = "2026-01-01T00:00:00Z"\n[cuda12]\ncupy = "1.0"\npython = ">=3.10"\n'
    write(sandbox.catalog / "lockfiles/recipes.toml", recipe)
    sandbox.index.publish(make_wheel("cupy-cuda12x", "99.0.0", requires=["beta"]), BETA)
    digest = sandbox.install("--cupy", "99.0.0").report["digest"]
    assert BETA.hash in (sandbox.venv / ".gpuenv/lock.txt").read_text()
    sandbox.index.publish(make_wheel("beta", "2.0"))
    shutil.rmtree(sandbox.site / "beta")
    assert sandbox.install("--cupy", "99.0.0").report["digest"] == digest
    assert (
        "cupy-cuda12x 98.0.0" in sandbox.install("--cupy", "98.0.0", code=1).finding("uv-failed")["summary"]
    )
    assert sandbox.check().report["digest"] == digest


@pytest.mark.slow
def test_a_killed_version_change_never_passes_and_a_rerun_mends_it(real_venv):
    releases = ["14.0.1", "14.1.1"]
    digests = [
        gpuenv_json("check", "--level=files", "--venv", real_venv("rocm7", "--cupy", r, name=r)).report[
            "digest"
        ]
        for r in releases
    ]
    venv, delays, interrupted = real_venv("rocm7", "--cupy", releases[1]), random.Random(1), 0
    for turn in range(6):
        command = [
            "install",
            "--target=rocm7",
            "--level=files",
            "--venv",
            str(venv),
            "--cupy",
            releases[turn % 2],
        ]
        with subprocess.Popen([*GPUENV, *command, "-q"], stdout=subprocess.DEVNULL) as child:
            while child.poll() is None and not (venv / ".gpuenv/unfinished.json").exists():
                time.sleep(0.001)
            time.sleep(delays.uniform(0, 0.06 * turn))
            child.kill()
        checked = gpuenv_json("check", "--level=files", "--venv", venv, code=None)
        assert checked.code == 1 or checked.report["digest"] == digests[turn % 2]
        interrupted += checked.code
        assert gpuenv_json(*command).report["digest"] == digests[turn % 2]
    assert interrupted
