"""What an install and the `patch` commands have to say about patches."""

import shlex
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path

from gpuenv._catalog.builds import is_other_build
from gpuenv._catalog.catalog import Catalog, outdated_wheel_findings
from gpuenv._catalog.own_wheels import original_version
from gpuenv._environment.inventory import Inventory
from gpuenv._environment.ledger import Ledger
from gpuenv._environment.patches import PatchSurvey, statuses, survey_patches
from gpuenv._environment.receipt import Receipt
from gpuenv._support.files import STATE_FOLDER
from gpuenv._support.text import some_of
from gpuenv.report import Finding, PatchStatus, Severity


def dropped_patches(earlier: Receipt, inventory: Inventory, catalog: Catalog) -> Iterator[Finding]:
    """Patches of the last install that this one leaves out, where no other finding says so."""
    known = {patch.id: patch for patch in catalog.patches}
    # The files say which patches these have, and not the names in the catalog.
    other_builds = [cupy for cupy in inventory.cupy if is_other_build(cupy.name)]
    surveys = survey_patches(other_builds, catalog.patches, Ledger(Path(earlier.root, STATE_FOLDER)))
    by_hash = {(status.id, status.distribution) for status in statuses(surveys)}
    for old in earlier.patches:
        for now in inventory.named(old.distribution):
            patch, summary = known.get(old.id), f"the patch {old.id} is no longer applied to {now}"
            if patch is None:
                yield Finding(
                    "patch-dropped",
                    "warning",
                    f"{summary}: no catalog has it",
                    fix="to keep it, pass its --catalog",
                )
            elif (
                not now.release
                or (old.id, now.name) in by_hash
                or patch.names(now.name, now.release)
                or patch.falls_short_of(now.name, now.release)
            ):
                continue
            elif patch.fixed_in and now.release >= patch.fixed_in:
                yield Finding("patch-dropped", "info", f"{summary}: {patch.fixed_in} fixed the defect")
            else:
                predates = any(now.release < named for named in patch.versions_of(now.name))
                yield Finding(
                    "patch-dropped",
                    "info" if predates else "warning",
                    f"{summary}: it is not for that release",
                )


def conflict_finding(patches: Sequence[PatchStatus], fix: str, *, is_error: bool = True) -> Finding:
    """For the patches of one distribution."""
    named = f"the patch {patches[0].id} does" if len(patches) == 1 else f"{len(patches)} patches do"
    summary = f"{named} not fit {patches[0].distribution}, whose files stay as they are"
    facts = tuple(f"{status.id}: {status.detail}" for status in patches)
    return Finding("patch-conflict", "error" if is_error else "warning", summary, facts, fix)


def patched_wheel_findings(surveys: Iterable[PatchSurvey], catalog: Catalog) -> Iterator[Finding]:
    for survey in surveys:
        if survey.built_in:
            package, note = survey.distribution, survey.built_in.note
            yield Finding(
                "patched-wheel", "info", f"{package} is a patched wheel, made from {note.original_filename}"
            )
            yield from outdated_wheel_findings(package.name, package.release, note, catalog)


def built_in_findings(
    surveys: Iterable[PatchSurvey], ids: Collection[str], severity: Severity
) -> Iterator[Finding]:
    """For the patches that the user wants out."""
    for survey in surveys:
        if stuck := [patch_id for patch_id in survey.built_in_ids if patch_id in ids]:
            package = survey.distribution
            original = shlex.quote(f"{package.name}==={original_version(package.version)}")
            summary = (
                f"{package} was patched as a wheel, so its patches can be taken out only by reinstalling it"
            )
            fix = f"install {original}, the original, or a wheel from `gpuenv wheel --skip-patch ID`"
            yield Finding("patch-built-in", severity, summary, some_of(stuck), fix)
