"""Opens a lock file of any format. A new format is a module that returns a `Lock`, and a row of `_FORMATS`."""

import os
import re
import shlex
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from packaging.utils import canonicalize_name

from gpuenv._locks.foreign import refuse_foreign, refuse_foreign_project
from gpuenv._locks.pins import Lock
from gpuenv._locks.pylock import parse_pylock
from gpuenv._locks.requirements import NameFinder, parse_requirements
from gpuenv._locks.uvlock import parse_uv_lock
from gpuenv._support.fields import Table, load_toml, parse_toml
from gpuenv._support.text import decoded, read_bytes, require_utf8
from gpuenv.errors import bad_input

_LINE_OF_A_TOML_LOCK = re.compile(r"^\s*(lock-)?version\s*=[^=]|^\[\[package", re.MULTILINE)


@dataclass(frozen=True)
class _File:
    """A lock whose format is not known yet. People rename locks, so the content counts as well as the name."""

    path: Path
    text: str
    name_of: NameFinder | None

    @cached_property
    def is_toml(self) -> bool:
        return self.path.suffix.lower() == ".toml" or bool(_LINE_OF_A_TOML_LOCK.search(self.text))

    @cached_property
    def toml(self) -> Table:
        return parse_toml(self.text, self.path)

    def has_key(self, key: str) -> bool:
        return self.is_toml and key in self.toml.data


@dataclass(frozen=True, kw_only=True)
class _Format:
    """How to recognise one format, and how to read it."""

    matches: Callable[[_File], bool]
    parse: Callable[[_File], Lock]


def _is_uv_lock(file: _File) -> bool:
    if file.path.name == "uv.lock":
        return file.is_toml
    return file.has_key("version") and not file.has_key("lock-version")


# The first row that matches reads the file, so a new row goes at the top.
_FORMATS = (
    _Format(matches=_is_uv_lock, parse=lambda file: parse_uv_lock(file.toml, file.text)),
    _Format(matches=lambda file: file.is_toml, parse=lambda file: parse_pylock(file.toml, file.text)),
    _Format(
        matches=lambda file: True,
        parse=lambda file: parse_requirements(file.text, str(file.path), file.path.parent, file.name_of),
    ),
)


def load_lock(path: Path, name_of: NameFinder | None = None) -> Lock:
    path = Path(os.path.abspath(path))
    data = read_bytes(path)
    lock = parse_lock(decoded(data, path), path, name_of)
    if lock.format == "uv":
        require_utf8(data, path)
    return lock


def parse_lock(text: str, path: Path, name_of: NameFinder | None = None) -> Lock:
    """Relative paths in the text start at the folder of `path`, which is not read."""
    refuse_foreign(path, text)
    file = _File(path, text, name_of)
    if file.has_key("project"):
        raise bad_input(
            f"{path} describes a project, and is no lock",
            fix="name its folder with --project, or have it resolved with -r",
        )
    lock_format = next(row for row in _FORMATS if row.matches(file))
    return replace(lock_format.parse(file), path=path, may_build=True)


def find_workspace_root(project: Path) -> Path:
    """The folder whose uv.lock holds the project."""
    folder = Path(os.path.abspath(project))
    if not os.path.isfile(folder / "pyproject.toml"):
        refuse_foreign_project(folder)
    if folder.is_file():
        raise bad_input(
            f"{folder} is a file", fix="give --project the project's folder, or name a lock file with --lock"
        )
    if not (folder / "pyproject.toml").is_file():
        raise bad_input(
            f"{folder} is not a project: it has no pyproject.toml",
            fix="name its folder with --project, or a lock file with --lock",
        )
    if os.path.isfile(folder / "uv.lock"):
        return folder
    for root in folder.parents:
        if os.path.isfile(root / "uv.lock") and any(
            pin.origin.get("path") == str(folder) for pin in load_lock(root / "uv.lock").pins
        ):
            return root
    refuse_foreign_project(folder)
    raise bad_input(f"{folder} has no uv.lock", fix=shlex.join(["uv", "lock", "--project", str(folder)]))


def load_project_lock(folder: Path) -> Lock:
    """The workspace's uv.lock, with the extras and groups of the project in `folder`."""
    lock = load_lock(find_workspace_root(folder) / "uv.lock")
    project = load_toml(folder / "pyproject.toml")
    extras = project.nested("project", "optional-dependencies").data
    groups = (*project.nested("dependency-groups").data, "dev")
    return replace(
        lock,
        extras=tuple(map(canonicalize_name, extras)),
        groups=tuple(dict.fromkeys(map(canonicalize_name, groups))),
    )
