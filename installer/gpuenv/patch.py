"""The functions behind `gpuenv patch status`, `apply` and `revert`."""

from collections.abc import Sequence

from gpuenv._change.patching import change_patches, report_patches
from gpuenv._environment.locate import environment_named_by
from gpuenv._environment.snapshot import Snapshot
from gpuenv._sources.project_settings import catalog_for
from gpuenv._support.locations import StrPath, as_path, as_paths
from gpuenv.observer import SILENT, Observer
from gpuenv.report import Report

__all__ = ["apply_patches", "patch_status"]


def patch_status(
    *,
    ids: Sequence[str] = (),
    venv: StrPath | None = None,
    python: str | None = None,
    project: StrPath | None = None,
    catalogs: Sequence[StrPath] = (),
) -> Report:
    """Say which of the named patches, or of all for the installed releases, are applied, needed or in conflict."""
    catalog = catalog_for(as_path(project), as_paths(catalogs))
    ids = catalog.known_patches(ids)
    return report_patches(
        Snapshot(environment_named_by(venv, python, project), catalog), ids, conflicts_fail=False
    )


def apply_patches(
    *,
    ids: Sequence[str] = (),
    venv: StrPath | None = None,
    python: str | None = None,
    project: StrPath | None = None,
    catalogs: Sequence[StrPath] = (),
    revert: bool = False,
    dry_run: bool = False,
    observer: Observer = SILENT,
) -> Report:
    """Apply or revert the named patches, or all that the catalog has for the installed releases."""
    catalog = catalog_for(as_path(project), as_paths(catalogs))
    ids = catalog.known_patches(ids)
    snapshot = Snapshot(environment_named_by(venv, python, project, to_change=True), catalog)
    return change_patches(snapshot, ids, observer, revert=revert, dry_run=dry_run)
