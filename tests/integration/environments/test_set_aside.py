"""A run that has moved a user's file keeps it safe, and says where it is however the run ends."""

import sys

import pytest

from gpuenv.errors import GpuenvError
from gpuenv.install import install as install_function
from gpuenv.observer import Observer
from support.cases import install, lock_file, set_aside
from support.commands import CHECKOUT, gpuenv_json, rewrite, run

MY_WORK = b"WHO = 'me'\n"


@pytest.fixture
def edited_in_place(sandbox):
    """The edit reaches uv's cache, so a repair needs a download."""
    sandbox.index.cache_control = "max-age=3600"
    sandbox.env["UV_LINK_MODE"] = "hardlink"
    install(sandbox)
    (sandbox.site / "six.py").write_bytes(MY_WORK)
    return sandbox


def assert_names_the_edit(sandbox, summary, paths):
    assert set_aside(sandbox) == [MY_WORK]
    (path,) = paths
    with open(f"{summary.partition('; see ')[2]}/{path}", "rb") as kept:
        assert kept.read() == MY_WORK


@pytest.mark.slow
@pytest.mark.parametrize("command", ["install", "diagnose"])
def test_a_repair_that_cannot_download_leaves_the_edit_in_place(edited_in_place, command):
    sandbox = edited_in_place
    sandbox.env["UV_OFFLINE"] = "1"
    options = ["--lock", lock_file(sandbox)] if command == "install" else ["--fix", "--yes"]
    result = gpuenv_json(command, *options, "--level=files", "--venv", sandbox.venv, env=sandbox.env, code=1)
    assert not result.findings("edits-set-aside")
    assert (sandbox.site / "six.py").read_bytes() == MY_WORK


def test_a_repair_that_is_interrupted(edited_in_place):
    sandbox = edited_in_place
    # The first move sets the edit aside, and the second one would bring the new file.
    dying = (sys.executable, CHECKOUT / "tests/support/die_at_step.py", 2, sandbox.venv)
    arguments = ("install", "-q", "--lock", lock_file(sandbox), "--level=files", "--venv", sandbox.venv)
    said = run(
        *dying, *arguments, env=sandbox.env | {"DIE_BY": "SIGINT", "DIE_AT": "shutil.move"}, code=130
    ).err
    assert set_aside(sandbox) == [MY_WORK]
    assert "gpuenv was interrupted" in said
    assert f"see {sandbox.venv}/.gpuenv/set-aside/" in said
    assert "six.py" in said


def test_a_call_that_fails_while_checking_names_its_own_files_only(sandbox, monkeypatch):
    class Failing(Observer):
        def step(self, text):
            if text.startswith("hashing"):
                raise GpuenvError

    def named_by_a_failed_call():
        with pytest.raises(GpuenvError) as raised:
            install_function(lock=lock_file(sandbox), venv=sandbox.venv, level="files", observer=Failing())
        return raised.value.findings

    install(sandbox)
    sandbox.export(monkeypatch)
    rewrite(sandbox.site / "six.py", MY_WORK)
    (finding,) = named_by_a_failed_call()
    assert_names_the_edit(sandbox, finding.summary, finding.evidence)
    assert named_by_a_failed_call() == ()


def test_a_dry_run_of_the_repair_names_the_edit_and_leaves_it(edited_in_place):
    sandbox = edited_in_place
    options = ("--fix", "--dry-run", "--level=files", "--venv", sandbox.venv)
    finding = gpuenv_json("diagnose", *options, env=sandbox.env, code=1).finding("edits-set-aside")
    assert "would be set aside" in finding["summary"]
    assert finding["evidence"] == [str(sandbox.site.relative_to(sandbox.venv) / "six.py")]
    assert (set_aside(sandbox), (sandbox.site / "six.py").read_bytes()) == ([], MY_WORK)


def test_without_the_network_the_advice_works_and_a_later_write_spares_the_saved_edit(edited_in_place):
    sandbox = edited_in_place
    sandbox.env["UV_OFFLINE"] = "1"
    assert "unset UV_OFFLINE" in install(sandbox, code=1).finding("uv-failed")["fix"]
    del sandbox.env["UV_OFFLINE"]
    install(sandbox)
    next(sandbox.cache.glob("archive-v*/*/six.py")).write_bytes(b"WHO = 'six'\n")
    assert set_aside(sandbox) == [MY_WORK]
