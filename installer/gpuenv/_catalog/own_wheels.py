"""The wheels that `gpuenv wheel` writes: their versions, and the note in them that says what was changed."""

import json
import re
import zlib
from dataclasses import asdict, dataclass
from pathlib import Path

from packaging.version import Version

from gpuenv._support.fields import Table, parse_json
from gpuenv._support.hashing import sha256
from gpuenv._support.records import Sha256, load
from gpuenv._support.text import MAX_FILE_BYTES, decoded
from gpuenv.errors import bad_input

SCHEMA = 1
NOTE = "gpuenv.json"
ORIGINALS = "gpuenv-originals"  # each patched file as it was, under its hash
_OWN_SUFFIX = re.compile(r"[+.]gpuenv\.p[0-9]{3}[0-9a-f]{10}$")


@dataclass(frozen=True, kw_only=True)
class NotedFile:
    """The hashes of a file without any patch, and with this one alone, as the catalog gives them."""

    path: str
    before: Sha256
    after: Sha256


@dataclass(frozen=True, kw_only=True)
class NotedPatch:
    """A patch that is built into the wheel."""

    id: str
    files: tuple[NotedFile, ...]


@dataclass(frozen=True, kw_only=True)
class WheelNote:
    """The content of `gpuenv.json` in the wheel's `.dist-info`."""

    original_filename: str
    original_sha256: Sha256
    patches: tuple[NotedPatch, ...]
    files: tuple[NotedFile, ...]  # here `after` is with all the patches
    skipped: tuple[str, ...] = ()  # the patches for this release that were left out on request

    def to_bytes(self) -> bytes:
        return json.dumps({"schema": SCHEMA, **asdict(self)}, indent=1).encode() + b"\n"


def parse_note(document: Table) -> WheelNote:
    return load(WheelNote, document, schema=SCHEMA)


def read_note(wheel: Path, filename: str) -> WheelNote:
    """From a wheel that is not installed."""
    import zipfile  # it is slow to import

    info, name = "-".join(filename.split("-")[:2]) + ".dist-info", Path(filename, NOTE)
    try:
        with zipfile.ZipFile(wheel) as archive, archive.open(f"{info}/{NOTE}") as member:
            content = member.read(MAX_FILE_BYTES)
    except (KeyError, ValueError, EOFError, zipfile.BadZipFile, zlib.error, RuntimeError) as error:
        raise bad_input(
            f"{filename} is named like a wheel of `gpuenv wheel`, and has no readable {NOTE}"
        ) from error
    return parse_note(parse_json(decoded(content, name), name))


def patched_version(release: Version, note: WheelNote, *, is_published: bool) -> Version:
    """Installers take the highest version, so the id starts with the number of patches.

    CuPy's published wheels of one release count as one input: a lock needs one version for every Python.
    """
    source = str(release) if is_published else note.original_sha256
    digest = sha256(json.dumps([source, [asdict(patch) for patch in note.patches], *note.skipped]).encode())
    wheel_id = f"p{min(len(note.patches), 999):03}{digest.removeprefix('sha256:')[:10]}"
    return Version(f"{release}{'.' if release.local else '+'}gpuenv.{wheel_id}")


def is_own(version: Version | str | None) -> bool:
    return _OWN_SUFFIX.search(str(version)) is not None


def original_version(version: Version | str | None) -> str:
    return _OWN_SUFFIX.sub("", str(version))


def original_filename(filename: str) -> str:
    name, version, rest = filename.split("-", 2)
    return f"{name}-{original_version(version)}-{rest}"


def original_release(version: Version | None) -> Version | None:
    return Version(original_version(version)) if version and version.local else version
