"""Makes the copy of a package's original files that `gpuenv patch edit` hands to the user."""

import difflib
import json
import os
import shlex
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated

from packaging.utils import canonicalize_name
from packaging.version import Version

from gpuenv._catalog.builds import Build, files_for_build
from gpuenv._catalog.catalog import Catalog
from gpuenv._catalog.defects import SCHEMA, FileChange, Patch
from gpuenv._catalog.diff import apply_edits
from gpuenv._catalog.own_wheels import original_version
from gpuenv._environment.builds import build_of
from gpuenv._environment.distributions import Distribution, find_distributions, installed_names
from gpuenv._environment.environment import Environment
from gpuenv._environment.ledger import Ledger
from gpuenv._environment.patches import survey_patches
from gpuenv._machine.vendors import VendorId
from gpuenv._support.fields import package_name, parse_json
from gpuenv._support.files import write
from gpuenv._support.hashing import sha256
from gpuenv._support.records import load
from gpuenv._support.text import MAX_FILE_BYTES, counted
from gpuenv.errors import InputError, bad_input, failure
from gpuenv.report import Finding, Report

# The copy keeps its originals in this archive, whose comment names the release.
_ORIGINALS = ".gpuenv-originals.zip"


@dataclass(frozen=True)
class Originals:
    """The text files of one release, by path, as its wheel has them."""

    distribution: Annotated[str, package_name]
    version: Version
    files: dict[str, bytes]
    vendor: VendorId | None  # with `major`, as in a Build
    major: int | None

    def __str__(self) -> str:
        return f"{self.distribution} {self.version}"

    def changed_by(self, patch: Patch) -> tuple[FileChange, ...]:
        build = Build(
            distribution=self.distribution, release=self.version, vendor=self.vendor, major=self.major
        )
        return files_for_build(patch, build, self._hashes)

    @cached_property
    def _hashes(self) -> dict[str, str]:
        return {path: sha256(content) for path, content in self.files.items()}


def make_copy(
    environment: Environment, name: str, into: Path, catalog: Catalog, patch_id: str | None
) -> Report:
    if os.path.lexists(into) and (not into.is_dir() or any(into.iterdir())):
        raise bad_input(f"{into} exists and is not an empty folder", fix="give --into a new or empty folder")
    distribution = _find_installed(environment, name)
    if distribution.is_editable or distribution.release is None or not distribution.rows:
        raise bad_input(
            f"{distribution} was not installed from a wheel with a RECORD, so it cannot be patched"
        )
    files = dict(_pristine_files(environment, distribution, catalog.patches))
    build = build_of(distribution)
    originals = Originals(
        distribution.name, Version(original_version(distribution.release)), files, build.vendor, build.major
    )
    to_edit = _with_patch(originals, catalog, patch_id) if patch_id else files
    into.mkdir(parents=True, exist_ok=True)
    for path, content in to_edit.items():
        (into / path).parent.mkdir(parents=True, exist_ok=True)
        write(into / path, content)
    _write_originals(into, originals)
    state = f"with only the patch {patch_id}" if patch_id else "without patches"
    summary = f"{into} holds {counted(len(files), 'text file')} of {distribution}, {state}"
    fix = f"edit them, then run: gpuenv patch save {shlex.quote(str(into))} --id {patch_id or 'ID'} --catalog DIR"
    return Report(
        environment=str(environment.root),
        changes=(f"write {into}",),
        findings=(Finding("copy-made", "info", summary, fix=fix),),
        catalogs=catalog.names,
    )


def read_originals(folder: Path) -> Originals:
    if not folder.is_dir():
        raise bad_input(f"{folder} is not a folder", fix="name the copy that `gpuenv patch edit --into` made")
    try:
        with zipfile.ZipFile(folder / _ORIGINALS) as archive:
            release = parse_json(archive.comment.decode(), folder / _ORIGINALS)
            return load(Originals, release, files={path: archive.read(path) for path in archive.namelist()})
    except (OSError, ValueError, InputError, zipfile.BadZipFile) as error:
        raise bad_input(
            f"{folder} is not a copy made by `gpuenv patch edit`: {_ORIGINALS} is missing or damaged"
        ) from error


def _write_originals(folder: Path, originals: Originals) -> None:
    release = {"schema": SCHEMA, "distribution": originals.distribution, "version": str(originals.version)}
    release |= {"vendor": originals.vendor, "major": originals.major}
    with zipfile.ZipFile(folder / _ORIGINALS, "w") as archive:
        archive.comment = json.dumps(release).encode()
        for path, content in originals.files.items():
            archive.writestr(path, content)


def _find_installed(environment: Environment, name: str) -> Distribution:
    for distribution in find_distributions(environment):
        if distribution.name == canonicalize_name(name):
            return distribution
    names = sorted(installed_names(environment))
    alike = [other for other in names if name.lower() in other] or difflib.get_close_matches(name, names)
    fix = (
        f"did you mean {' or '.join(alike[:3])}?"
        if alike
        else "give the name that pip shows, not the module's"
    )
    raise bad_input(f"{name} is not installed in {environment.root}", fix=fix)


def _pristine_files(
    environment: Environment, distribution: Distribution, patches: Sequence[Patch]
) -> Iterator[tuple[str, bytes]]:
    """The original of a patched file comes from undoing known patches, or else from the ledger's copy."""
    ledger = Ledger(environment.state)
    written = {(record.path, record.after): record.pristine for record in ledger.records(distribution.name)}
    known = {
        path: file.pristine
        for survey in survey_patches([distribution], patches, ledger)
        for path, file in survey.files.items()
        if file
    }
    for row in distribution.rows:
        file = Path(distribution.locations[row.path])
        if (
            not row.hash.startswith("sha256:")
            or not file.is_relative_to(distribution.site)
            or file.is_relative_to(distribution.info)
        ):
            continue
        if file.is_file() and not _is_text(file):
            continue
        content = file.read_bytes() if file.is_file() else None
        if row.path not in known and (content is None or sha256(content) != row.hash):
            raise failure(
                "files-damaged",
                f"{row.path} is missing or was changed, so gpuenv cannot copy its original",
                fix=f"reinstall {distribution.name} first",
            )
        yield row.path, known.get(row.path, written.get((row.path, row.hash), content or b""))


def _with_patch(originals: Originals, catalog: Catalog, patch_id: str) -> dict[str, bytes]:
    patch = next(patch for patch in catalog.patches if patch.id in catalog.known_patches([patch_id]))
    files, changes = originals.files, originals.changed_by(patch)
    if not changes or any(sha256(files.get(change.path, b"")) != change.before for change in changes):
        raise bad_input(
            f"the patch {patch.id} has no change for this {originals}", fix="leave out --id to port it"
        )
    return files | {change.path: apply_edits(files[change.path], change.edits) for change in changes}


def _is_text(file: Path) -> bool:
    with file.open("rb") as opened:
        return file.stat().st_size <= MAX_FILE_BYTES and b"\0" not in opened.read(8192)
