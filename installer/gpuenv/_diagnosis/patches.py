"""Causes in the catalog's patches: a patch is missing, outdated or does not fit."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from gpuenv._catalog.defects import Patch
from gpuenv._checks.outcome import Outcome
from gpuenv._diagnosis.causes import Cause, Diagnosis, Remedy, shows
from gpuenv._diagnosis.evidence import Evidence
from gpuenv._diagnosis.files import mixed_up_packages
from gpuenv._environment.ledger import Ledger
from gpuenv._environment.patch_findings import built_in_findings, conflict_finding, patched_wheel_findings
from gpuenv._environment.patches import statuses
from gpuenv._environment.receipt import AppliedPatch
from gpuenv._machine.vendors import is_cupy
from gpuenv._support.text import counted
from gpuenv.report import PatchState, PatchStatus


def patch_statuses(evidence: Evidence) -> tuple[PatchStatus, ...]:
    """The catalog's patches, and those of the receipt, whose catalog may not be at hand."""
    found = {(status.id, status.distribution): status for status in statuses(evidence.snapshot.surveys)}
    for patch in evidence.receipt.patches if evidence.receipt else ():
        # A package that is gone, or has another version now, is a cause of its own.
        if all(package.version != patch.version for package in evidence.inventory.named(patch.distribution)):
            continue
        key, recorded = (patch.id, patch.distribution), _by_recorded_hashes(evidence, patch)
        if key not in found or (found[key].state == "conflict" and recorded.state == "applied"):
            found[key] = recorded
    return tuple(found.values())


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


def _withdrawn_patches(evidence: Evidence) -> Iterator[tuple[str, Patch]]:
    for survey in evidence.snapshot.surveys:
        for patch in survey.patches:
            if survey.holds_withdrawn(patch.id):
                yield str(survey.distribution), patch


def _withdrawn(cause: Cause, evidence: Evidence) -> Iterator[Diagnosis]:
    for package, patch in _withdrawn_patches(evidence):
        yield cause.found(
            f"{package} has an earlier form of the patch {patch.id}",
            [patch.withdrawn_harm],
            fix=evidence.install_command if evidence.receipt else evidence.patch_command(patch.id),
            explains=partial(shows, patch.withdrawn_symptom),
        )


def _unapplied(evidence: Evidence, *, skipped: bool = False) -> list[PatchStatus]:
    """The patches that are not in place, leaving out those that an earlier cause accounts for."""
    inventory = evidence.inventory
    broken = mixed_up_packages(evidence)
    broken |= {damage.distribution.name for damage in inventory.damage if damage.missing}
    broken |= {d.name for d in inventory.distributions if not d.rows}
    withdrawn = {patch.id for _, patch in _withdrawn_patches(evidence)}
    return [
        status
        for status in patch_statuses(evidence)
        if status.state != "applied"
        and status.distribution not in broken
        and status.id not in withdrawn
        and (status.id in evidence.snapshot.skipped_patches) == skipped
    ]


def _state_by_receipt(evidence: Evidence, patch_id: str) -> PatchState | None:
    """None if the install did not apply the patch."""
    applied = {patch.id: patch for patch in evidence.receipt.patches} if evidence.receipt else {}
    return _by_recorded_hashes(evidence, applied[patch_id]).state if patch_id in applied else None


def _by_package(patches: Iterable[PatchStatus]) -> dict[str, list[PatchStatus]]:
    groups: dict[str, list[PatchStatus]] = {}
    for status in patches:
        groups.setdefault(status.distribution, []).append(status)
    return groups


def _named(patches: Sequence[PatchStatus]) -> str:
    return f"the patch {patches[0].id}" if len(patches) == 1 else counted(len(patches), "patch")


def _each(patches: Sequence[PatchStatus]) -> list[str]:
    return [f"{status.id}: {status.detail}" for status in patches]


def _skipped(cause: Cause, evidence: Evidence) -> Iterator[Diagnosis]:
    for status in _unapplied(evidence, skipped=True):
        yield cause.found(status.id, [status.detail])


def _conflicting(cause: Cause, evidence: Evidence) -> Iterator[Diagnosis]:
    for name, patches in _by_package(s for s in _unapplied(evidence) if s.state == "conflict").items():
        yield Diagnosis(
            conflict_finding(
                patches, evidence.reinstall_command([name]), is_error=evidence.receipt is not None
            )
        )


def _patched_wheels(cause: Cause, evidence: Evidence) -> Iterator[Diagnosis]:
    surveys, skipped = evidence.snapshot.surveys, frozenset(evidence.snapshot.skipped_patches)
    yield from map(Diagnosis, patched_wheel_findings(surveys, replace(evidence.catalog, skipped=skipped)))
    yield from map(Diagnosis, built_in_findings(surveys, skipped, "warning"))


def _changed(cause: Cause, evidence: Evidence) -> Iterator[Diagnosis]:
    changed = (
        s
        for s in _unapplied(evidence)
        if s.state == "needed" and _state_by_receipt(evidence, s.id) == "applied"
    )
    for name, patches in _by_package(changed).items():
        yield cause.found(f"{_named(patches)} of {name}", _each(patches), fix=evidence.install_command)


def _missing(cause: Cause, evidence: Evidence) -> Iterator[Diagnosis]:
    missing = (
        s
        for s in _unapplied(evidence)
        if s.state == "needed" and _state_by_receipt(evidence, s.id) != "applied"
    )
    for name, patches in _by_package(missing).items():
        detail, facts = f"{name} needs {_named(patches)}", _each(patches)
        fix = (
            evidence.patch_command(patches[0].id) if len(patches) == 1 else evidence.command("patch", "apply")
        )
        ids = [status.id for status in patches]
        lost = {status.id for status in patches if _state_by_receipt(evidence, status.id)}
        if not lost:
            yield cause.found(detail, facts, fix=fix, severity="warning", patches=ids)
            continue
        symptoms = [patch.symptom for patch in evidence.catalog.patches if patch.id in lost]
        # Only the install knows a catalog that this run was not given.
        fix = fix if len(symptoms) == len(lost) else evidence.install_command
        yield cause.found(
            f"{detail}: {_how_lost(evidence, name)}",
            facts,
            fix=fix,
            remedy=Remedy(from_lock=len(symptoms) < len(lost)),
            explains=partial(_shows_any, symptoms),
            patches=ids if len(symptoms) == len(lost) else (),
        )


def _how_lost(evidence: Evidence, name: str) -> str:
    """Reverting a patch removes its record from the ledger, and a reinstall leaves it there."""
    if not Ledger(evidence.environment.state).records(name):
        return "it was patched, and that was reverted"
    installer = evidence.inventory.named(name)[0].installer or "an installer"
    return f"{installer} reinstalled {'CuPy' if is_cupy(name) else name}, which undid the patches"


def _shows_any(symptoms: Iterable[str], failure: Outcome) -> bool:
    return any(shows(symptom, failure) for symptom in symptoms)


CAUSES = (
    Cause("patch-withdrawn", "{}, which is known to do harm", severity="warning", in_files=_withdrawn),
    Cause("patch-skipped", "the patch {} is skipped, as you asked", severity="info", in_files=_skipped),
    # An install reports a conflict too, so _environment/patch_findings.py has the wording of these two.
    Cause("patched-wheel", "{}", in_files=_patched_wheels),
    Cause("patch-conflict", "{}", in_files=_conflicting),
    Cause(
        "patch-changed", "the catalog has changed {} since the install", severity="warning", in_files=_changed
    ),
    Cause("patch-missing", "{}", in_files=_missing),
)


def patch_against(finding_id: str, evidence: Evidence, state: PatchState) -> str | None:
    """The id of a patch in this state, for a defect that names this finding in its conditions."""
    for patch in (patch for survey in evidence.snapshot.surveys for patch in survey.patches):
        if finding_id in patch.conditions.findings and any(
            (status.id, status.state) == (patch.id, state) for status in patch_statuses(evidence)
        ):
            return patch.id
    return None
