"""Judges a lock's pins by the catalog: which changed wheels the allowlist accepts, and what to warn of."""

import shlex
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

from packaging.utils import parse_wheel_filename

from gpuenv._catalog.catalog import Catalog
from gpuenv._catalog.lockfiles import Entry, strictest
from gpuenv._locks.pins import Lock, Pin, same_file
from gpuenv._locks.platform import Platform
from gpuenv._support.text import counted, some_of
from gpuenv.errors import RefusedError
from gpuenv.report import Finding, HashRepair


@dataclass(frozen=True, kw_only=True)
class Mismatch:
    """A file that `source` served with a hash that the lock does not have."""

    pin: Pin
    filename: str
    served: str
    source: str


def look_up(entries: Iterable[Entry], pin: Pin, filename: str, served: str) -> Entry | None:
    """The entry with exactly this file name, locked hash and served hash. A bad file is bad for every lock."""
    matches = (
        entry
        for entry in entries
        if entry.served == served
        and (
            entry.verdict == "bad"
            or (same_file(entry.filename, filename) and pin.locks(filename, entry.locked))
        )
    )
    return strictest(matches)


def refusal(mismatch: Mismatch, entry: Entry | None) -> Finding:
    """Why a file is not installed: its `entry` calls it bad, or it has none."""
    # Hashed requirements do not say which of a release's hashes belongs to which file.
    own = [digest for digest in mismatch.pin.hashes if mismatch.pin.locks(mismatch.filename, digest)]
    locked = [entry.locked] if entry else own
    label = "locked" if len(locked) == 1 else "locked, for some file of the release"
    facts = (
        f"served: {mismatch.served}",
        *(f"{label}: {value}" for value in locked),
        f"source: {mismatch.source}",
    )
    if entry:
        return Finding(
            "known-bad-wheel",
            "error",
            f"{mismatch.filename} was replaced by a file that the allowlist calls bad. {entry.note}".strip(),
            (*facts, *entry.evidence),
            "use an index that serves the locked file, or lock another release",
        )
    fix = "use an index that serves the locked file, or find out why it changed"
    if mismatch.filename.endswith(".whl"):
        fix += (
            ". If you trust the new file, run this command, and then install with --catalog DIR:\n"
            f"gpuenv lock allow --catalog DIR --filename {shlex.quote(mismatch.filename)} "
            f"--locked {locked[0] if len(locked) == 1 else 'HASH'} --served {mismatch.served} --evidence URL"
        )
    else:
        fix += " and lock again"
    summary = f"{mismatch.filename} was served with a hash that is in neither the lock nor the allowlist"
    return Finding("hash-mismatch", "error", summary, facts, fix)


def bad_file_findings(
    pins: Collection[Pin], entries: Iterable[Entry], platform: Platform | None
) -> Iterator[Finding]:
    """For each pin that would accept a file which the allowlist calls bad, on that platform or on any."""
    for entry in (entry for entry in entries if entry.verdict == "bad"):
        filename = entry.filename.lower()
        for pin in pins if platform is None or platform.rank(filename) is not None else ():
            is_checked = pin.kind in ("directory", "vcs") or any(h.startswith("sha256:") for h in pin.hashes)
            if entry.served in pin.hashes:
                yield _bad_file(entry, "the lock accepts that file")
            elif pin.has_file_named(filename) and not is_checked:
                yield _bad_file(entry, "the lock has no sha256 that rules it out")


def _bad_file(entry: Entry, reason: str) -> Finding:
    summary = f"the allowlist calls a file named {entry.filename} bad, and {reason}. {entry.note}".strip()
    fix = f"lock another release, or lock the original file in its place, with the hash {entry.locked}"
    return Finding("known-bad-wheel", "error", summary, (f"bad: {entry.served}", *entry.evidence), fix)


def refuse_known_bad(pins: Collection[Pin], entries: Iterable[Entry], platform: Platform) -> None:
    if findings := dict.fromkeys(bad_file_findings(pins, entries, platform)):
        raise RefusedError(*findings)


def repair_notice(repair: HashRepair, fix: str = "") -> Finding:
    rebuilt = repair.verdict == "rebuilt"
    how = "rebuilt" if rebuilt else "repacked with the same content"
    return Finding(
        "hash-repaired",
        "warning" if rebuilt else "info",
        f"{repair.filename} was {how} after it was locked, and the allowlist accepts the new file. {repair.note}".strip(),
        (f"locked: {repair.locked}", f"served: {repair.served}"),
        fix,
    )


def unverifiable_findings(pins: Iterable[Pin], *, refuse: bool = False) -> list[Finding]:
    names = [str(pin) for pin in pins if pin.is_unverifiable]
    if not names:
        return []
    summary = f"the lock has no hash for {counted(len(names), 'package')}, whose files cannot be verified: {', '.join(some_of(names))}"
    fix = "lock again against an index that lists hashes; for requirements, with --generate-hashes"
    if refuse:
        raise RefusedError(Finding("no-hash", "error", summary, tuple(names), fix))
    return [Finding("no-hash", "warning", summary, fix=fix)]


def allowlist_forecast(lock: Lock, selected: Iterable[Pin], catalog: Catalog) -> Iterator[Finding]:
    """The entries that may apply. A dry run does not ask the index, so it cannot know."""
    chosen = {(pin.name, pin.version): pin for pin in selected}
    for entry in catalog.allowlist:
        release = parse_wheel_filename(entry.filename.lower())[:2]
        if release in chosen and any(pin.locks(entry.filename, entry.locked) for pin in lock.pins):
            action = "refused" if entry.verdict == "bad" else "installed"
            summary = f"the allowlist knows {entry.filename} as republished ({entry.verdict}): if the index serves the new file, it is {action}. {entry.note}"
            facts = [f"locked: {entry.locked}", f"served: {entry.served}"]
            if not chosen[release].locks(entry.filename, entry.locked):
                facts.append(f"this Python takes {chosen[release].artifacts[0].filename} instead")
            yield Finding("allowlist-entry", "info", summary.strip(), tuple(facts))


def allowlisted_names(pins: Iterable[Pin], catalog: Catalog) -> set[str]:
    return {
        pin.name
        for pin in pins
        if any(pin.locks(entry.filename, entry.locked) for entry in catalog.allowlist)
    }


def known_bad_findings(pins: Iterable[Pin], catalog: Catalog) -> Iterator[Finding]:
    for pin in pins:
        for patch in catalog.patches:
            if patch.files_for(pin.name, pin.version):
                upgrade = f"; or upgrade to {patch.fixed_in}" if patch.fixed_in else ""
                fix = f"install with gpuenv, which applies the patch {patch.id}{upgrade}"
                yield Finding(
                    "known-bad-release",
                    "warning",
                    f"{pin} has a known defect: {patch.summary}",
                    patch.upstream,
                    fix,
                )
