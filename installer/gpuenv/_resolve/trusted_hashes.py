"""Decides which hashes a resolved package is locked with: the user's, an earlier lock's, or the index's."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from gpuenv._catalog.lockfiles import Entry, strictest
from gpuenv._index.pages import ListedFile
from gpuenv._locks.pins import Pin
from gpuenv._locks.platform import Platform
from gpuenv._locks.verdicts import Mismatch, refusal, repair_notice
from gpuenv._support.secrets import without_login
from gpuenv.errors import RefusedError
from gpuenv.report import Finding


@dataclass(frozen=True, kw_only=True)
class HashJudge:
    """uv's resolver passes over the user's hashes, and takes a republished file's without a word."""

    given: Sequence[Pin]  # every line of the user's that has a hash
    earlier: Sequence[Pin]
    allowlist: Sequence[Entry]
    platforms: Sequence[Platform]
    files_of: Callable[[Pin], Sequence[ListedFile]]
    findings: list[Finding] = field(default_factory=list)

    def hashes_for(self, pin: Pin, *, is_upgraded: bool) -> tuple[str, ...]:
        """`pin` has the hashes that its source gives today."""
        if given := self.given_for(pin):
            # A URL has one file, and any of the line's hashes may be that file's.
            return pin.hashes if pin.artifacts and pin.hashes and pin.hashes[0] in given else given
        locked = _distinct(old.hashes for old in self.earlier if _has_same_files(old, pin))
        if locked and not (is_upgraded and pin.hashes):
            return locked
        if locked and (pin.kind == "registry" or pin.artifacts[0].is_wheel):
            self._require_allowed(pin, locked)
        bad = {entry.served: entry.locked for entry in self.allowlist if entry.verdict == "bad"}
        return pin.with_hashes_replaced(bad).hashes

    def given_for(self, pin: Pin) -> tuple[str, ...]:
        """As in pip, a file must have a hash of every line that applies to it."""
        lines, accepted = [line for line in self.given if line.name == pin.name], []
        for platform in filter(pin.is_for, self.platforms):
            if own := [line.hashes for line in lines if line.is_for(platform)]:
                accepted.append([digest for digest in own[0] if all(digest in other for other in own)])
                if not accepted[-1] or pin.kind in ("directory", "vcs"):
                    summary = f"no file of {pin} can have all the hashes that your files give for it"
                    fix = "keep only the right hashes; a folder or a repository can have none"
                    raise RefusedError(Finding("hash-mismatch", "error", summary, _distinct(own), fix))
        if not any(map(pin.is_for, self.platforms)):
            return _distinct(line.hashes for line in lines if line.version == pin.version)
        return _distinct(accepted)

    def _require_allowed(self, pin: Pin, locked: Sequence[str]) -> None:
        """A release may gain files, or lose some. Where it has done both, a file was replaced."""
        lost = [digest for digest in locked if digest not in pin.hashes and digest.startswith("sha256:")]
        unknown: dict[str, Entry | None] = {}
        for digest in (digest for digest in pin.hashes if digest not in locked):
            entry = strictest(e for e in self.allowlist if e.served == digest and e.locked in lost)
            if entry and entry.verdict != "bad":
                lost.remove(entry.locked)
                self.findings.append(repair_notice(entry.as_repair()))
            else:
                unknown[digest] = entry
        if not (lost and unknown):
            return
        old, refusals = Pin(name=pin.name, version=pin.version, hashes=tuple(lost)), []
        files = self.files_of(pin)
        for digest, entry in unknown.items():
            file = next((file for file in files if digest in file.hashes or len(files) == 1), None)
            filename, source = (file.filename, file.location) if file else (f"a file of {pin}", "a folder")
            refusals.append(
                refusal(Mismatch(pin=old, filename=filename, served=digest, source=source), entry)
            )
        raise RefusedError(*refusals)


def _has_same_files(old: Pin, new: Pin) -> bool:
    """The same release, or the same URL. A path is the user's own file, which may be rebuilt."""
    if (old.name, old.version, old.kind) != (new.name, new.version, new.kind) or old.varies or new.local_path:
        return False
    return [without_login(a.location) for a in old.artifacts] == [
        without_login(a.location) for a in new.artifacts
    ]


def _distinct(groups: Iterable[Iterable[str]]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(digest for group in groups for digest in group))
