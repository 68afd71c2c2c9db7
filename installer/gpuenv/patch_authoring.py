"""`gpuenv patch edit` and `gpuenv patch save`: write a patch for any installed package."""

from collections.abc import Sequence
from pathlib import Path

from packaging.version import InvalidVersion, Version

from gpuenv._authoring.edit import make_copy
from gpuenv._authoring.save import Description, save_copy
from gpuenv._catalog.defects import parse_id
from gpuenv._environment.locate import environment_named_by
from gpuenv._sources.project_settings import catalog_for
from gpuenv._support.locations import StrPath, as_path, as_paths
from gpuenv.errors import bad_input
from gpuenv.report import Report

__all__ = ["edit_patch", "save_patch"]


def edit_patch(
    *,
    distribution: str,
    into: StrPath,
    id: str | None = None,
    venv: StrPath | None = None,
    python: str | None = None,
    project: StrPath | None = None,
    catalogs: Sequence[StrPath] = (),
) -> Report:
    """Copy the text files of an installed distribution into the new or empty folder `into`.

    The files are as the wheel has them. With `id`, that one patch is applied, so that you can change it.
    """
    catalog = catalog_for(as_path(project), as_paths(catalogs))
    environment = environment_named_by(venv, python, project)
    return make_copy(environment, distribution, Path(into), catalog, id)


def save_patch(
    *,
    folder: StrPath,
    id: str,
    catalog: StrPath,
    summary: str | None = None,
    symptom: str | None = None,
    upstream: Sequence[str] = (),
    fixed_in: str | None = None,
    replace: bool = False,
    dry_run: bool = False,
) -> Report:
    """Save the edits in `folder`, a copy that `edit_patch` made, as the patch `catalog/patches/ID`.

    An existing patch keeps its comments and its changes for other releases. Edits that would undo a part
    of it are refused unless `replace` is true.
    """
    try:
        patch_id = parse_id(id)
        fixed_version = Version(fixed_in) if fixed_in else None
    except InvalidVersion as error:
        raise bad_input(f"--fixed-in {fixed_in!r}: expected a version") from error
    except ValueError as error:
        raise bad_input(f"--id {id!r}: {error}") from error
    description = Description(
        summary=summary, symptom=symptom, upstream=tuple(upstream), fixed_in=fixed_version
    )
    return save_copy(Path(folder), Path(catalog), patch_id, description, replace=replace, dry_run=dry_run)
