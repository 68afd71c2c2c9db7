"""`gpuenv lock update`: regenerates the targets' locks from their recipes."""

from collections.abc import Sequence

from gpuenv._catalog.catalog import load_catalog
from gpuenv._lock_sets.update import regenerate_locks
from gpuenv._support.locations import StrPath, as_path, as_paths
from gpuenv._support.set_aside import naming_moves_on_failure
from gpuenv.observer import SILENT, Observer
from gpuenv.report import Report

__all__ = ["update_locks"]


@naming_moves_on_failure()
def update_locks(
    *,
    into: StrPath | None = None,
    targets: Sequence[str] = (),
    catalogs: Sequence[StrPath] = (),
    check: bool = False,
    dry_run: bool = False,
    observer: Observer = SILENT,
) -> Report:
    """Resolve the recipes of `targets`, or all recipes, and write the locks to `into/lockfiles`.

    `into` is gpuenv's own checkout by default. With `check`, nothing is written, and the report has an
    error if a lock would change.
    """
    destination, sites = as_path(into), as_paths(catalogs)
    if destination and (destination / "lockfiles").is_dir():
        sites += (destination,)
    return regenerate_locks(
        load_catalog(sites), targets, destination, observer, check=check, dry_run=dry_run or check
    )
