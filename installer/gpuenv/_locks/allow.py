"""Drafts an allowlist entry by comparing two wheels, and adds it to a site's catalog."""

import hashlib
import lzma
import os
import tomllib
import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import tomli_w
from filelock import SoftFileLock, Timeout

from gpuenv._catalog.lockfiles import SCHEMA, VERDICTS, Entry, Verdict, load_allowlist, parse_filename
from gpuenv._locks.pins import same_file
from gpuenv._support.files import replace_files
from gpuenv._support.hashing import hash_file, parse_sha256
from gpuenv._support.secrets import redact
from gpuenv._support.text import counted, read_text, some_of
from gpuenv.errors import bad_input, failure
from gpuenv.report import Finding

MAX_UNPACKED_BYTES = 32 * 2**30
_MAX_RECORD_BYTES = 64 * 2**20
_SECONDS_TO_WAIT = 30


def draft_entry(
    *, locked: str, served: str, evidence: Sequence[str], filename: str | None, verdict: str | None, note: str
) -> tuple[Entry, Finding]:
    """The entry, and a finding that says what comparing the wheels showed."""
    reasons = [redact(item.strip()) for item in evidence if item.strip()]
    if not reasons:
        raise bad_input("an entry needs --evidence: a link, or a sentence that explains why the file changed")
    locked_hash, served_hash = _hash("--locked", locked), _hash("--served", served)
    if locked_hash == served_hash:
        raise bad_input("--locked and --served are the same bytes, so there is nothing to allow")
    wheels = [Path(side) for side in (locked, served) if os.path.isfile(side)]
    name = _filename(filename, wheels)
    differences = _differing_files(*wheels) if len(wheels) == 2 else None
    if differences is None:
        seen = "the two wheels were not compared"
    elif differences:
        seen = f"{counted(len(differences), 'file')} changed, added or removed"
    else:
        seen = "both wheels hold the same files"
    entry = Entry(
        filename=name,
        locked=locked_hash,
        served=served_hash,
        verdict=_verdict(verdict, differences),
        evidence=(*reasons, f"gpuenv lock allow: {seen}", *some_of(differences or (), 20)),
        note=redact(note),
    )
    summary = f"{name} gets the verdict {entry.verdict}: {seen}"
    return entry, Finding("entry-drafted", "info", summary, tuple(differences or ()))


def add_entry(catalog: Path, entry: Entry, *, dry_run: bool) -> Path:
    """Append the entry to the catalog's allowlist, and return that file's path."""
    path = Path(os.path.realpath(catalog / "lockfiles" / "allowlist.toml"))
    _with_entry(path, entry)  # refuse before anything is created
    if dry_run:
        return path
    path.parent.mkdir(parents=True, exist_ok=True)
    # A soft lock is a file that exists only while it is held, and it works between users and between nodes.
    lock = SoftFileLock(f"{path}.lock", timeout=_SECONDS_TO_WAIT)
    try:
        with lock:
            replace_files({path: _with_entry(path, entry)})
    except Timeout as error:
        raise failure(
            "system-error",
            f"another `gpuenv lock allow` is still writing {path}",
            fix=f"if none is running, delete {lock.lock_file} and try again",
        ) from error
    return path


def _hash(option: str, value: str) -> str:
    try:
        return (hash_file(value) if os.path.isfile(value) else None) or parse_sha256(value)
    except ValueError as error:
        raise bad_input(f"{option} {value}: neither a readable wheel nor a sha256 hash") from error


def _filename(given: str | None, wheels: Sequence[Path]) -> str:
    names = []
    for name in [given] if given else [wheel.name for wheel in wheels]:
        try:
            names.append(parse_filename(name))
        except ValueError as error:
            if given:
                raise bad_input(f"--filename {given}: {error}") from error
    if not names or not same_file(names[0], names[-1]):
        raise bad_input(
            "the wheel's filename is unknown, or the two differ", names, "give it with --filename"
        )
    return names[0]


def _verdict(asked: str | None, differences: Sequence[str] | None) -> Verdict:
    if asked is None:
        return "same-content" if differences == [] else "rebuilt"
    verdict = next((known for known in VERDICTS if known == asked), None)
    if verdict is None:
        raise bad_input(f"unknown verdict {asked!r}", fix=f"choose one of: {', '.join(VERDICTS)}")
    if verdict == "same-content" and differences != []:
        raise bad_input("same-content needs both wheels, holding the same files", some_of(differences or ()))
    return verdict


def _with_entry(path: Path, entry: Entry) -> bytes:
    """The entry is appended as text, so that the file's comments stay."""
    text = f"schema = {SCHEMA}\n"
    if path.exists():
        for old in load_allowlist(path):
            same_hashes = (old.locked, old.served) == (entry.locked, entry.served)
            if same_hashes and same_file(old.filename, entry.filename):
                raise bad_input(f"{path} already has this entry, as {old.verdict}", fix="edit it there")
        text = read_text(path)
    text = f"{text.rstrip()}\n\n[[wheel]]\n{tomli_w.dumps(asdict(entry))}"
    try:
        tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise bad_input(f"{path} lists its entries inline", fix="write each as a [[wheel]] table") from error
    try:
        return text.encode()
    except UnicodeEncodeError as error:
        raise bad_input("the note or the evidence is not valid text") from error


def _differing_files(locked: Path, served: Path) -> list[str]:
    old, new = _contents(locked), _contents(served)
    differences = []
    for name in sorted(old.keys() | new.keys()):
        if name not in old:
            differences.append(f"added: {name}")
        elif name not in new:
            differences.append(f"removed: {name}")
        elif old[name] != new[name]:
            differences.append(f"changed: {name}")
    return differences


def _contents(path: Path) -> dict[str, list[tuple[bytes, bool]]]:
    """By name, the hash and the executable bit. A zip can hold one name twice."""
    contents: dict[str, list[tuple[bytes, bool]]] = {}
    try:
        with zipfile.ZipFile(path) as wheel:
            members = [member for member in wheel.infolist() if not member.is_dir()]
            if sum(member.file_size for member in members) > MAX_UNPACKED_BYTES:
                raise bad_input(f"{path} unpacks to more than the limit of {MAX_UNPACKED_BYTES >> 30} GiB")
            for member in members:
                is_executable = bool(member.external_attr >> 16 & 0o111)
                contents.setdefault(member.filename, []).append((_hash_member(wheel, member), is_executable))
    except (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error, lzma.LZMAError) as error:
        raise bad_input(f"{path} is not a readable wheel: {error}") from error
    if not any(name.endswith(".dist-info/WHEEL") for name in contents):
        raise bad_input(f"{path} is a zip file, but not a wheel")
    return contents


def _hash_member(wheel: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    digest = hashlib.sha256()
    with wheel.open(member) as file:
        # Repacking may reorder RECORD without changing what it says.
        if member.filename.endswith(".dist-info/RECORD") and member.file_size < _MAX_RECORD_BYTES:
            digest.update(b"\n".join(sorted(file.read().splitlines())))
        while chunk := file.read(2**20):
            digest.update(chunk)
    return digest.digest()
