"""What --project decides for every command: its member, its catalogs and its environment."""

import os
from collections.abc import Sequence
from pathlib import Path

from packaging.utils import canonicalize_name

from gpuenv._catalog.catalog import Catalog, load_catalog
from gpuenv._locks.formats import find_workspace_root, load_lock
from gpuenv._support.fields import load_toml
from gpuenv.errors import bad_input


def member_folder(project: Path | None, package: str | None) -> Path | None:
    """The project that --project and --package name together."""
    if package is None:
        return project
    if project is None:
        raise bad_input("--package needs --project DIR")
    lock = load_lock(_root_of(project) / "uv.lock")
    folders = {pin.name: Path(pin.origin["path"]) for pin in lock.pins if pin.kind == "directory"}
    if canonicalize_name(package) not in folders:
        raise bad_input(f"the workspace has no member {package}", [f"it has: {', '.join(folders)}"])
    return folders[canonicalize_name(package)]


def catalog_for(project: Path | None, catalogs: Sequence[Path], skip_patches: Sequence[str] = ()) -> Catalog:
    sites, skipped = catalog_settings(project)
    return load_catalog([*sites, *catalogs], [*skip_patches, *skipped])


def catalog_settings(project: Path | None) -> tuple[list[Path], list[str]]:
    """The catalogs and the patches to skip. A workspace's `[tool.gpuenv]` comes before its member's."""
    sites: list[Path] = []
    skipped: list[str] = []
    folders = [_root_of(project), Path(os.path.abspath(project))] if project else []
    for folder in dict.fromkeys(folders):
        table = load_toml(folder / "pyproject.toml").nested("tool", "gpuenv")
        table.allow_only("catalogs", "skip-patches")
        sites += [folder / site for site in table.each("catalogs", Path)]
        skipped += table.each("skip-patches", str)
    return sites, skipped


def venv_for(project: Path | None, venv: Path | None, python: str | None) -> Path | None:
    return project_venv(_root_of(project)) if project and not (venv or python) else venv


def project_venv(root: Path) -> Path:
    return root / (os.environ.get("UV_PROJECT_ENVIRONMENT") or ".venv")


def _root_of(project: Path) -> Path:
    return find_workspace_root(project)
