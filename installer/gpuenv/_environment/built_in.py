"""The patches that came with an installed wheel, because `gpuenv wheel` made it."""

from dataclasses import dataclass

from gpuenv._catalog.own_wheels import NOTE, ORIGINALS, WheelNote, is_own, parse_note
from gpuenv._environment.distributions import Distribution
from gpuenv._environment.ledger import Written
from gpuenv._support.fields import load_json
from gpuenv._support.hashing import hash_file, sha256
from gpuenv._support.text import read_bytes
from gpuenv.errors import InputError


@dataclass(frozen=True, kw_only=True)
class BuiltIn:
    """A wheel's note, as far as the installed files bear it out."""

    note: WheelNote
    records: tuple[Written, ...]  # as the ledger would have them, had the files been patched here
    intact: frozenset[str]  # the patches whose files are as the wheel brought them

    @property
    def ids(self) -> list[str]:
        return [patch.id for patch in self.note.patches]


def built_into(distribution: Distribution) -> BuiltIn | None:
    """None also where the note is damaged, which the check of the files reports."""
    if not is_own(distribution.version):
        return None
    try:
        note = parse_note(load_json(distribution.info / NOTE))
        originals = {
            file.path: read_bytes(distribution.info / ORIGINALS / file.before.removeprefix("sha256:"))
            for file in note.files
        }
    except InputError:
        return None
    paths = {patch.id: {file.path for file in patch.files} for patch in note.patches}
    records = (
        Written(
            path=file.path,
            after=file.after,
            pristine=originals[file.path],
            patches=frozenset(patch for patch in paths if file.path in paths[patch]),
        )
        for file in note.files
        if sha256(originals[file.path]) == file.before
    )
    unchanged = {f.path for f in note.files if hash_file(distribution.locations.get(f.path, "")) == f.after}
    return BuiltIn(
        note=note, records=tuple(records), intact=frozenset(p for p in paths if paths[p] <= unchanged)
    )
