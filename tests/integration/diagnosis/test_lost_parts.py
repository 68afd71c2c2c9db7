"""An environment that has lost its Python, or that has only a bare folder in CuPy's place."""

import re

import pytest

from support.commands import gpuenv_json, run, snapshot
from support.wheels import make_wheel, write

CUPY = make_wheel("cupy-cuda12x", "99.0.0", {"cupy/__init__.py": "# the real thing\n"})


def diagnose(sandbox, *arguments, code=0):
    return gpuenv_json(
        "diagnose", "--level=files", "--venv", sandbox.venv, *arguments, env=sandbox.env, code=code
    )


def lose_python(sandbox):
    python, config = sandbox.venv / "bin/python", sandbox.venv / "pyvenv.cfg"
    python.unlink()
    python.symlink_to(sandbox.folder / "gone/python3")
    config.write_text(re.sub("(?m)^home = .*", f"home = {sandbox.folder}/gone", config.read_text()))


@pytest.mark.slow
@pytest.mark.parametrize("built_by", ["gpuenv", "uv"])
def test_fix_rebuilds_on_the_same_minor_version_and_keeps_every_file(sandbox, built_by):
    sandbox.index.publish(CUPY)
    if built_by == "gpuenv":
        sandbox.lock(CUPY)
        sandbox.install()
    else:
        sandbox.uv("venv", "--system-site-packages", sandbox.venv)
        sandbox.uv_pip("install", "cupy-cuda12x")
    site = sandbox.site
    write(site / "mine.py", "print('mine')\n")
    write(sandbox.venv / "bin/activate", "# my edit\n")
    lose_python(sandbox)

    before = snapshot(sandbox.venv)
    planned = diagnose(sandbox, "--fix", "--yes", "--dry-run", code=1)
    (step,) = planned.finding("fix-available")["evidence"]
    assert "diagnose --fix" not in planned.report["findings"][0]["fix"]
    assert snapshot(sandbox.venv) == before

    assert diagnose(sandbox, "--fix", "--yes").report["changes"] == [step]
    assert run(sandbox.venv / "bin/python", "-c", "import cupy, mine").out == "mine\n"
    assert sandbox.site == site
    assert [path.read_text() for path in (sandbox.venv / ".gpuenv/set-aside").rglob("activate")] == [
        "# my edit\n"
    ]
    assert ("site-packages = true" in (sandbox.venv / "pyvenv.cfg").read_text()) == (built_by == "uv")


@pytest.mark.parametrize("version_line", ["version_info = 3.99.0", ""])
def test_fix_never_moves_to_another_minor_version(sandbox, version_line):
    write(sandbox.venv / "pyvenv.cfg", f"home = {sandbox.folder}/gone\n{version_line}\n")
    write(sandbox.venv / "lib/python3.99/site-packages/mine.py", "")
    before = snapshot(sandbox.venv)
    assert diagnose(sandbox, "--fix", "--yes", code=1).finding("unusable-python")
    assert snapshot(sandbox.venv) == before


def test_a_bare_cupy_folder_is_named_and_set_aside(sandbox):
    sandbox.uv("venv", sandbox.venv)
    write(sandbox.site / "cupy/cuda/notes.txt", "mine")
    python = sandbox.venv / "bin/python"
    assert run(python, "-c", "import cupy; print(cupy.__file__)").out == "None\n"
    first = diagnose(sandbox, code=1).report["findings"][0]
    assert (first["id"], str(sandbox.site / "cupy") in first["summary"]) == ("leftover-folder", True)

    report = diagnose(sandbox, "--fix", "--yes", code=1).report
    findings = report["findings"]
    assert "set aside 1 leftover folder: cupy" in report["changes"]
    assert [finding["id"] for finding in findings if finding["severity"] == "error"] == ["cupy-missing"]
    run(python, "-c", "import cupy", code=1)
    assert [path.read_text() for path in (sandbox.venv / ".gpuenv").rglob("notes.txt")] == ["mine"]
