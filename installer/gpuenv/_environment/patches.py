"""Reads the state of patches from an environment's files."""

import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from gpuenv._catalog.builds import candidate_changes, files_for_build, is_other_build
from gpuenv._catalog.defects import FileChange, Patch
from gpuenv._catalog.own_wheels import is_own
from gpuenv._catalog.patched_file import KnownFile, build, recognise
from gpuenv._environment.builds import build_of
from gpuenv._environment.built_in import BuiltIn, built_into
from gpuenv._environment.distributions import Distribution
from gpuenv._environment.ledger import Ledger, Written
from gpuenv._environment.receipt import AppliedPatch, PatchedFile
from gpuenv._support.hashing import sha256
from gpuenv.report import PatchState, PatchStatus


@dataclass(frozen=True, kw_only=True)
class PatchSurvey:
    """One distribution, the patches for its release, and what its files hold."""

    distribution: Distribution
    ledger: Ledger
    patches: tuple[Patch, ...]
    changes: dict[str, dict[str, FileChange]]  # by path, then by patch
    files: dict[str, KnownFile | None]  # None: missing, or with bytes that no patch knows
    built_in: BuiltIn | None = None

    def status(self, patch: Patch) -> PatchStatus:
        files = {path: self.files[path] for path in self._paths(patch)}
        known = [file for file in files.values() if file]
        state: PatchState = "needed"
        detail = patch.summary
        if len(known) < len(files) and self.built_in and patch.id in self.built_in.intact:
            state = "applied"  # beside a patch from a catalog that is not at hand
        elif len(known) < len(files):
            unknown = ", ".join(path for path, file in files.items() if file is None)
            state, detail = "conflict", f"{unknown} is missing, or holds changes that gpuenv does not know"
        elif self.holds_withdrawn(patch.id):
            detail = f"an earlier form of it is applied, which does harm. {patch.withdrawn_harm}"
        elif any(patch.id in file.outdated for file in known):
            detail = "a patch to its files has changed in the catalog since it was applied"
        elif all(patch.id in file.applied for file in known):
            state = "applied"
        elif any(patch.id in file.hand_edited for file in known):
            detail = "it was fixed by hand with a known edit; applying the patch replaces that edit"
        return PatchStatus(id=patch.id, state=state, distribution=self.distribution.name, detail=detail)

    def statuses(self) -> Iterator[PatchStatus]:
        yield from map(self.status, self.patches)
        for patch_id in sorted(self.built_in.intact - {p.id for p in self.patches} if self.built_in else ()):
            detail = "it is built into the wheel"
            yield PatchStatus(
                id=patch_id, state="applied", distribution=self.distribution.name, detail=detail
            )

    @property
    def built_in_ids(self) -> list[str]:
        """These stay, since the wheel's version promises them."""
        return self.built_in.ids if self.built_in else []

    def holds(self, patch_id: str) -> bool:
        """Whether any of the patch is in, in its present form or an earlier one, and can be taken out."""
        return patch_id not in self.built_in_ids and any(
            file and patch_id in file.applied | file.outdated for file in self.files.values()
        )

    def holds_withdrawn(self, patch_id: str) -> bool:
        return any(file and patch_id in file.withdrawn for file in self.files.values())

    def applied(self) -> list[AppliedPatch]:
        return [
            AppliedPatch(
                id=patch.id,
                distribution=self.distribution.name,
                version=self.distribution.version,
                files=tuple(
                    PatchedFile(path=path, before=sha256(file.pristine), after=sha256(file.content))
                    for path in self._paths(patch)
                    if (file := self.files[path])
                ),
            )
            for patch in self.patches
            if self.status(patch).state == "applied"
        ]

    def rewritten(self, ids: Collection[str], *, apply: bool) -> dict[str, bytes]:
        """The content of the named patches' files once they are in, or out. Conflicts are left out."""
        chosen = {p.id for p in self.patches if p.id in ids and self.status(p).state != "conflict"}
        chosen -= set() if apply else set(self.built_in_ids)
        contents = {}
        for path, changes in self.changes.items():
            if file := self.files[path]:
                held = file.applied | file.outdated
                if here := chosen & (changes.keys() | held):
                    contents[path] = build(
                        file, changes, (held | here if apply else held - here) & changes.keys()
                    )
        return contents

    def _paths(self, patch: Patch) -> list[str]:
        return [
            path
            for path, file in self.files.items()
            if patch.id in self.changes[path] or (file and patch.id in file.outdated)
        ]


def survey_patches(
    distributions: Iterable[Distribution], patches: Sequence[Patch], ledger: Ledger
) -> list[PatchSurvey]:
    by_name: dict[str, dict[str, Patch]] = {}
    for patch in patches:
        for change in patch.changes:
            for name in change.distributions:
                by_name.setdefault(name, {})[patch.id] = patch
    surveys = []
    for d in distributions:
        if is_other_build(d.name):
            surveys.append(_survey_by_hash(d, patches, ledger))
        elif d.name in by_name or is_own(d.version):
            named = by_name.get(d.name, {}).values()
            surveys.append(_survey(d, [(p, p.files_for(d.name, d.release)) for p in named], ledger))
    return [survey for survey in surveys if survey.patches or survey.built_in]


def statuses(surveys: Iterable[PatchSurvey]) -> tuple[PatchStatus, ...]:
    return tuple(status for survey in surveys for status in survey.statuses())


def pristine_hashes(surveys: Iterable[PatchSurvey]) -> dict[str, str]:
    """By location, the hash that each recognised file has in its wheel."""
    return {
        survey.distribution.locations[path]: sha256(file.pristine)
        for survey in surveys
        for path, file in survey.files.items()
        if file
    }


def _survey_by_hash(distribution: Distribution, patches: Sequence[Patch], ledger: Ledger) -> PatchSurvey:
    """For a build that patches need not name. One that does not name it, and does not fit, is no conflict."""
    cupy = build_of(distribution)
    candidates = [
        (p, file) for p in patches for change in candidate_changes(p, cupy) for file in change.files
    ]
    originals = _original_hashes(distribution, candidates, ledger.records(distribution.name))
    fitting = {patch.id: files_for_build(patch, cupy, originals) for patch in patches}
    # A patch that has ceased to fit one file can still be in another, which must stay recognisable.
    partly: dict[str, list[FileChange]] = {}
    for patch, file in candidates:
        if originals.get(file.path) == file.before:
            partly.setdefault(patch.id, []).append(file)
    survey = _survey(distribution, [(p, fitting[p.id] or partly.get(p.id, ())) for p in patches], ledger)
    applicable = (
        patch
        for patch in survey.patches
        if patch.names(cupy.distribution, cupy.release)
        or (fitting[patch.id] and survey.status(patch).state != "conflict")
    )
    return replace(survey, patches=tuple(applicable))


def _original_hashes(
    distribution: Distribution, candidates: Iterable[tuple[Patch, FileChange]], records: Sequence[Written]
) -> dict[str, str]:
    """By path, the hash that each file has without patches, where the candidates or the ledger know it."""
    releases: dict[str, dict[str, dict[str, FileChange]]] = {}  # by path, then by hash, then by patch
    for patch, file in candidates:
        releases.setdefault(file.path, {}).setdefault(file.before, {}).setdefault(patch.id, file)
    written = {(record.path, record.after): record.pristine for record in records}
    hashes = {}
    for path, by_hash in releases.items():
        if (content := _own_content(distribution, path)) is not None:
            content = written.get((path, sha256(content)), content)
            for before, changes in by_hash.items():
                if recognise(content, changes):
                    hashes[path] = before
    return hashes


def _survey(
    distribution: Distribution, files: Sequence[tuple[Patch, Sequence[FileChange]]], ledger: Ledger
) -> PatchSurvey:
    changes: dict[str, dict[str, FileChange]] = {}
    for patch, patch_files in files:
        for change in patch_files:
            changes.setdefault(change.path, {})[patch.id] = change
    fitting = tuple(patch for patch, patch_files in files if patch_files)
    known: dict[str, KnownFile | None] = {}
    for path in changes:
        content = _own_content(distribution, path)
        known[path] = None if content is None else recognise(content, changes[path])
    built_in = built_into(distribution)
    for record in (*ledger.records(distribution.name), *(built_in.records if built_in else ())):
        # Rebuilding a file that holds a patch from a catalog that is not at hand would drop that patch.
        at_hand = record.patches <= {patch.id for patch in fitting}
        if (
            at_hand
            and not known.get(record.path)
            and (file := _as_written(distribution, record, changes.get(record.path, {})))
        ):
            known[record.path] = file
            changes.setdefault(record.path, {})
    return PatchSurvey(
        distribution=distribution,
        ledger=ledger,
        patches=fitting,
        changes=changes,
        files=known,
        built_in=built_in,
    )


def _own_content(distribution: Distribution, path: str) -> bytes | None:
    file = distribution.site / path
    # Behind a linked folder lie somebody else's files.
    if path not in distribution.locations or os.path.realpath(file.parent) != str(file.parent):
        return None
    try:
        return file.read_bytes()
    except OSError:
        return None


def _as_written(
    distribution: Distribution, record: Written, changes: dict[str, FileChange]
) -> KnownFile | None:
    content = _own_content(distribution, record.path)
    if (
        content is None
        or sha256(content) != record.after
        or any(c.before != sha256(record.pristine) for c in changes.values())
    ):
        return None
    return KnownFile(
        content=content,
        pristine=record.pristine,
        applied=frozenset(),
        hand_edited={},
        outdated=record.patches,
    )
