"""Patches that are missing, or that met a file they do not know."""

from collections.abc import Collection, Iterator
from functools import partial

from gpuenv.catalog import Catalog
from gpuenv.environment.inventory import Inventory
from gpuenv.environment.patcher import statuses
from gpuenv.environment.receipt import AppliedPatch, Receipt
from gpuenv.proof.outcome import Outcome
from gpuenv.report import Finding, PatchState, PatchStatus
from gpuenv.rules.causes import Cause, Remedy, text_of
from gpuenv.rules.evidence import Evidence


def patch_statuses(evidence: Evidence) -> tuple[PatchStatus, ...]:
    """The catalog's patches, and those of the receipt, whose catalog may not be at hand."""
    found = {(status.id, status.distribution): status for status in statuses(evidence.surveys)}
    for patch in evidence.receipt.patches if evidence.receipt else ():
        key, recorded = (patch.id, patch.distribution), _by_recorded_hashes(evidence, patch)
        if key not in found or (found[key].state == "conflict" and recorded.state == "applied"):
            found[key] = recorded
    return tuple(found.values())


def patch_causes(evidence: Evidence, damaged: Collection[str]) -> Iterator[Cause]:
    """`damaged` names the packages whose files are already known to be wrong."""
    listed = {patch.id: patch for patch in evidence.receipt.patches} if evidence.receipt else {}
    withdrawn = dict(_withdrawn_causes(evidence))
    yield from withdrawn.values()
    for status in patch_statuses(evidence):
        if status.state == "applied" or status.distribution in damaged or status.id in withdrawn:
            continue
        if status.id in evidence.skipped_patches:
            summary = f"the patch {status.id} is opted out of"
            yield Cause(Finding("patch-skipped", "info", summary, (status.detail,)))
        elif status.state == "conflict":
            fix = evidence.reinstall_command([status.distribution])
            yield Cause(conflict_finding(status, fix, is_error=evidence.receipt is not None))
        elif status.id not in listed:
            summary = f"{status.distribution} needs the patch {status.id}"
            fix = evidence.patch_command(status.id)
            yield Cause(Finding("patch-missing", "warning", summary, (status.detail,), fix))
        elif _by_recorded_hashes(evidence, listed[status.id]).state == "applied":
            summary = f"{status.distribution} holds the patch {status.id} as it was installed, and the catalog has changed since"
            yield Cause(Finding("patch-changed", "warning", summary, fix=evidence.install_command))
        else:
            summary = f"the patch {status.id} was in {status.distribution} and is gone: reverted, or lost to a reinstall"
            finding = Finding("patch-missing", "error", summary, (status.detail,), evidence.install_command)
            symptom = next((p.symptom for p in evidence.catalog.patches if p.id == status.id), "")
            yield Cause(finding, Remedy(from_lock=True), partial(_shows, symptom))


def _withdrawn_causes(evidence: Evidence) -> Iterator[tuple[str, Cause]]:
    for survey in evidence.surveys:
        for patch in survey.patches:
            if survey.holds_withdrawn(patch.id):
                summary = (
                    f"{survey.distribution} holds an earlier form of the patch {patch.id}, which does harm"
                )
                fix = evidence.install_command if evidence.receipt else evidence.patch_command(patch.id)
                finding = Finding("patch-withdrawn", "warning", summary, (patch.withdrawn_harm,), fix)
                yield patch.id, Cause(finding, explains=partial(_shows, patch.withdrawn_symptom))


def _shows(symptom: str, failure: Outcome) -> bool:
    return bool(symptom) and symptom in text_of(failure)


def dropped_patches(earlier: Receipt | None, inventory: Inventory, catalog: Catalog) -> Iterator[Finding]:
    """Patches of the last install that this one leaves out, where no other finding says so."""
    for old in earlier.patches if earlier else ():
        patch = next((patch for patch in catalog.patches if patch.id == old.id), None)
        for now in inventory.named(old.distribution):
            summary = f"the patch {old.id} is no longer applied to {now}"
            if patch is None:
                yield Finding(
                    "patch-dropped",
                    "warning",
                    f"{summary}: no catalog has it",
                    fix="to keep it, pass its --catalog",
                )
            elif (
                now.release
                and not patch.names(now.name, now.release)
                and not patch.falls_short_of(now.name, now.release)
            ):
                fixed = patch.fixed_in and now.release >= patch.fixed_in
                why = f"{patch.fixed_in} fixed the defect" if fixed else "it is not for that release"
                predates = any(now.release < named for named in patch.versions_of(now.name))
                yield Finding(
                    "patch-dropped", "info" if fixed or predates else "warning", f"{summary}: {why}"
                )


def conflict_finding(status: PatchStatus, fix: str, *, is_error: bool = True) -> Finding:
    summary = f"the patch {status.id} does not fit {status.distribution}, whose files stay as they are"
    return Finding("patch-conflict", "error" if is_error else "warning", summary, (status.detail,), fix)


def _by_recorded_hashes(evidence: Evidence, patch: AppliedPatch) -> PatchStatus:
    state: PatchState = "conflict"
    detail = f"it was applied to {patch.distribution} {patch.version}, whose files are no longer there"
    for distribution in evidence.inventory.named(patch.distribution):
        hashes = [evidence.inventory.hashes.get(distribution.locations.get(f.path, "")) for f in patch.files]
        if hashes == [file.after for file in patch.files]:
            state, detail = "applied", "its files have the hashes in the receipt"
        elif hashes == [file.before for file in patch.files]:
            state, detail = "needed", "its files are as the wheel ships them"
    return PatchStatus(id=patch.id, state=state, distribution=patch.distribution, detail=detail)
