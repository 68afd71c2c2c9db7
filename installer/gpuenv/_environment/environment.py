"""Describes a Python environment."""

import os
import re
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from packaging.version import Version

from gpuenv._locks.platform import Platform
from gpuenv._machine.detect import with_rocm_of
from gpuenv._machine.model import Host, Machine
from gpuenv._machine.rocm_wheels import unpacks_on_use
from gpuenv._probes.results import InterpreterResult
from gpuenv._probes.runner import run_probe
from gpuenv._support import process
from gpuenv._support.files import STATE_FOLDER
from gpuenv._support.text import last_lines
from gpuenv.errors import bad_input, failure

DEFAULT_VENV = Path(".venv")


@dataclass(frozen=True, kw_only=True)
class Environment:
    """A Python interpreter with its site-packages: a virtual environment, conda's, or the system's."""

    root: Path
    python: Path
    base_python: Path
    sites: tuple[Path, ...]
    markers: dict[str, str]
    is_venv: bool
    free_threaded: bool

    @property
    def python_version(self) -> Version:
        return Version(self.markers["python_full_version"].rstrip("+"))

    @property
    def platform(self) -> Platform:
        return Platform(self.markers, self.free_threaded)

    @property
    def real_root(self) -> str:
        return os.path.realpath(self.root)

    def twin_at(self, root: Path) -> "Environment":
        """Another virtual environment that was made on the same Python."""
        real_root = Path(os.path.realpath(root))
        sites = tuple((real_root / site.relative_to(self.real_root)).resolve() for site in self.sites)
        return replace(self, root=root, python=root / "bin/python", sites=sites)

    @cached_property
    def own_sites(self) -> dict[Path, Path]:
        """The sites within the environment, each with its path from the root. They differ if `lib` is a link."""
        within = sites_in(Path(self.real_root))
        return {
            site: within.get(site, site)
            for site in self.sites
            if site in within or site.is_relative_to(self.real_root)
        }

    @property
    def site(self) -> Path:
        """Where packages are installed."""
        return next(iter(self.own_sites), self.sites[0])

    @property
    def is_conda(self) -> bool:
        return (self.root / "conda-meta").is_dir()

    @property
    def state(self) -> Path:
        return self.root / STATE_FOLDER

    def activated(self, environ: Mapping[str, str]) -> Mapping[str, str]:
        """The variables with the environment's `bin` on PATH, as the user's programs have them."""
        if not (self.is_venv or self.is_conda):
            return environ
        return _with_bin(self.root, self.sites, environ)

    def which(self, program: str) -> str | None:
        return shutil.which(program, path=self.activated(os.environ).get("PATH"))

    def on(self, machine: Machine) -> Machine:
        """This machine, with the ROCm that the environment itself may hold."""
        return with_rocm_of(machine, self.sites, Host(environ=self.activated(os.environ)))


def machine_for(root: Path, machine: Machine, *, is_here: bool = True) -> Machine:
    """As `Environment.on`, for a folder that may hold no working environment yet."""
    sites = tuple(sites_in(root))
    host = Host(environ=_with_bin(root.absolute(), sites, os.environ)) if is_here else None
    return with_rocm_of(machine, sites, host) if sites else machine


def _with_bin(root: Path, sites: tuple[Path, ...], environ: Mapping[str, str]) -> Mapping[str, str]:
    folder, path = str(root / "bin"), environ.get("PATH", os.defpath)
    # A check must change nothing, and AMD's launchers would unpack gigabytes into the environment.
    if folder in path.split(":") or unpacks_on_use(sites):
        return environ
    return {**environ, "PATH": f"{folder}:{path}" if path else folder}


def sites_in(root: Path) -> dict[Path, Path]:
    """The site-packages of every Python version that has been in this folder, by their real paths."""
    sites = root.glob("lib/python3.*/site-packages")
    return {site.resolve(): site for site in sites if re.fullmatch(r"python3\.\d+t?", site.parent.name)}


def describe_python(python: Path) -> Environment:
    observation = run_probe(python, InterpreterResult, isolated=True, timeout=120)
    result = observation.result
    # The probe itself may not start on a Python that is too old.
    version = result.markers.get("python_version") or _version_of(python)
    if version and Version(version) < Version("3.10"):
        summary = f"{python} is Python {version}, and gpuenv serves Python 3.10 or newer"
        raise failure("unusable-python", summary, fix="name a newer one with --python")
    if observation.failure:
        summary = f"{python} does not run as Python 3.10 or newer: {observation.failure}"
        raise failure("unusable-python", summary, last_lines(observation.log, 3))
    return Environment(
        root=Path(result.prefix),
        python=python,
        base_python=Path(result.base),
        sites=tuple(map(Path, result.sites)),
        markers=result.markers,
        is_venv=result.is_venv,
        free_threaded=result.free_threaded,
    )


def _version_of(python: Path) -> str | None:
    finished = process.run([python, "--version"], timeout=10)
    version = re.match(r"Python (\d+\.\d+)", finished.stdout + finished.stderr)
    return version[1] if version else None


def describe_venv(root: Path) -> Environment:
    python = Path(os.path.abspath(root), "bin", "python")
    if not os.path.exists(python):
        if os.path.exists(root / STATE_FOLDER) or os.path.exists(root / "pyvenv.cfg"):
            summary = f"{root} is half made, or the Python that it was built on is gone"
            facts = [f"{python} leads to {os.path.realpath(python)}"] if python.is_symlink() else []
            raise failure(
                "unusable-python", summary, facts, "load that Python, or build the environment again"
            )
        raise bad_input(
            f"there is no Python environment at {root}",
            fix="build one with `gpuenv install`, or name one with --venv DIR or --python PATH",
        )
    environment = describe_python(python)
    if environment.real_root != os.path.realpath(root):
        summary = f"{root} has no pyvenv.cfg, so its Python is really that of {environment.root}"
        raise failure("unusable-python", summary, fix="run the `gpuenv install` that built it again")
    return environment
