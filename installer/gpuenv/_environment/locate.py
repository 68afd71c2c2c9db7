"""Finds the environment that the options, or the shell, name."""

import os
import shlex
import shutil
from dataclasses import replace
from pathlib import Path

from gpuenv._environment.environment import DEFAULT_VENV, Environment, describe_python, describe_venv
from gpuenv._environment.receipt import usable_receipt
from gpuenv._sources.project_settings import venv_for
from gpuenv._support.locations import StrPath, as_path
from gpuenv.errors import GpuenvError, bad_input
from gpuenv.report import Finding


class PythonGoneError(GpuenvError):
    """The virtual environment in `root` has lost the Python that it was built on."""

    root: Path
    before_fix: tuple[Finding, ...]  # its findings without the advice to run `diagnose --fix`


def environment_named_by(
    venv: StrPath | None,
    python: str | None,
    project: StrPath | None,
    *,
    to_change: bool = False,
    or_any: bool = False,
) -> Environment:
    """The environment that --venv, --python or --project means. Only a reader falls back on the active one."""
    folder = venv_for(as_path(project), as_path(venv), python)
    environment = find_environment(folder, python, prefer_active=not to_change, or_any=or_any)
    active = os.environ.get("VIRTUAL_ENV")
    if to_change and active and not (folder or python) and os.path.realpath(active) != environment.real_root:
        raise bad_input(
            f"{active} is active, and {environment.root} is the default",
            fix="say which one to change with --venv",
        )
    return environment


def find_environment(
    venv: Path | None, python: str | None, *, prefer_active: bool, or_any: bool = False
) -> Environment:
    """With `or_any`, the Python on PATH serves where no environment is named, active or at hand."""
    if venv and python:
        raise bad_input("--venv and --python both name the environment: give one")
    if python:
        if os.path.isdir(python):
            return _describe_with_fix(Path(python))
        found = shutil.which(python) or shutil.which(f"python{python}")
        if found is None:
            raise bad_input(f"--python {python}: there is no such program")
        # Not resolved: a virtual environment's Python is a link to its base.
        return describe_python(Path(os.path.abspath(found)))
    if venv is None and prefer_active:
        # Conda's base is active in many shells, so it comes after the project's own environment.
        conda = None if DEFAULT_VENV.exists() else os.environ.get("CONDA_PREFIX")
        active = os.environ.get("VIRTUAL_ENV") or conda
        venv = Path(active) if active else None
        if or_any and not (venv or DEFAULT_VENV.exists()) and shutil.which("python3"):
            return find_environment(None, "python3", prefer_active=False)
    return _describe_with_fix(venv or DEFAULT_VENV)


def _describe_with_fix(root: Path) -> Environment:
    """The receipt can be read even where the environment's Python does not run."""
    try:
        return describe_venv(root)
    except GpuenvError as error:
        root, findings = root.absolute(), error.findings
        if receipt := usable_receipt(root):
            command = receipt.spec_for(root).command_for(root)
            fix = f"load its Python if that comes from a module; otherwise build it again: {command}"
            findings = tuple(replace(finding, fix=fix) for finding in findings)
        if os.path.exists(root / "bin/python") or not (receipt or os.path.exists(root / "pyvenv.cfg")):
            raise type(error)(*findings) from error
        keep = f"or keep its packages as they are: gpuenv diagnose --fix --venv {shlex.quote(str(root))}"
        gone = PythonGoneError(*(replace(finding, fix=f"{finding.fix}\n{keep}") for finding in findings))
        gone.root, gone.before_fix = root, findings
        raise gone from error
