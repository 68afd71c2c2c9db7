"""Closed and full output, and locks, folders and homes that are not what they usually are."""

import shlex

import pytest

from gpuenv._catalog.catalog import load_catalog
from gpuenv._diagnosis.evidence import Evidence
from gpuenv._diagnosis.tracing import require_command
from gpuenv._environment.environment import describe_venv
from gpuenv._environment.snapshot import Snapshot
from gpuenv._machine.detect import detect_machine
from support.cases import SIX, install, lock_file
from support.commands import GPUENV, follow, gpuenv_json, run
from support.stack import cupy_wheel, stack_fixture  # noqa: F401
from support.wheels import make_wheel, write


def shell(sandbox, line, code):
    result = run(
        "bash",
        "-o",
        "pipefail",
        "-c",
        f"{shlex.join(GPUENV)} {line} ",
        env={**sandbox.env, "V": sandbox.venv},
        code=code,
    )
    assert "Traceback" not in result.err
    assert "Exception ignored" not in result.err
    return result


@pytest.mark.slow
def test_closed_output_changes_no_exit_code_and_full_output_is_an_error(sandbox):
    install(sandbox)
    for redirection in ("--json | true", ">&-", "2>&-", ">&- 2>&- <&-", "-v 2>/dev/full"):
        shell(sandbox, f'check --level files --venv "$V" {redirection}', code=0)
    assert "No space left" in shell(sandbox, 'check --level files --venv "$V" --json >/dev/full', code=1).err
    shell(sandbox, "check --venv nowhere --json | true", code=2)


@pytest.mark.parametrize("option", ["--help", "--version", "lock create --help"])
def test_help_that_cannot_be_written_is_an_error(sandbox, option):
    assert "No space left" in shell(sandbox, f"{option} >/dev/full", code=1).err
    shell(sandbox, f"{option} | true", code=0)


def test_an_install_runs_to_its_end_when_nobody_reads_its_output(sandbox):
    install(sandbox, "1.0")
    shell(
        sandbox,
        f'install --level files --venv "$V" --lock {lock_file(sandbox, "2.0")} 2>&1 | head -1',
        code=0,
    )
    assert install(sandbox, "2.0").report["changes"] == []


def test_a_cache_that_uv_cannot_make_is_named(sandbox):
    sandbox.env["UV_CACHE_DIR"] = "/proc/none"
    finding = install(sandbox, code=1).finding("uv-failed")
    assert ("cache folder" in finding["summary"], "UV_CACHE_DIR" in finding["fix"]) == (True, True)


@pytest.mark.parametrize("name", ["a#b", "a #b%20c"])
def test_a_relative_find_links_in_a_folder_with_any_name(sandbox, name):
    write(sandbox.folder / name / "wheels" / SIX.filename, "").write_bytes(SIX.content)
    sandbox.install_own(
        "--lock", write(sandbox.folder / name / "lock.txt", f"--find-links wheels\n{SIX.requirement}")
    )


def test_the_fix_for_a_lock_from_a_pipe_names_the_kept_copy(sandbox):
    shell(sandbox, f'install --level files --venv "$V" --lock <(cat {lock_file(sandbox)})', code=0)
    (sandbox.site / "six.py").unlink()
    fix = shlex.split(sandbox.check(code=1).finding("files-damaged")["fix"])
    assert gpuenv_json(*fix[1:], env=sandbox.env).report["changes"] == ["install six 1.0"]


@pytest.mark.slow
def test_a_bound_that_the_targets_lock_breaks_is_met_for_good(stack):
    """numba-cuda needs an older NumPy than the lock has. The next install must not undo the fix."""
    sandbox = stack.sandbox
    sandbox.lock(cupy_wheel("cupy-cuda12x", "91.0.0"), make_wheel("numpy", "2.5"), make_wheel("alpha"))
    sandbox.install()
    snapshot = Snapshot(describe_venv(sandbox.venv), load_catalog([sandbox.catalog]))
    fix = require_command(Evidence(snapshot=snapshot, machine=detect_machine()), "numpy<2.5")
    for _ in range(2):
        assert follow({"fix": fix}, sandbox.env, "--level=files").code == 0
        assert stack.installed().items() >= {"numpy": "2.0", "alpha": "1.0"}.items()
    assert not sandbox.check().findings("lock-drift")
