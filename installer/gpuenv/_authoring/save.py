"""Turns the user's edits in a copy from `gpuenv patch edit` into a patch in a catalog."""

import ast
import re
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomli_w
from packaging.version import Version

from gpuenv._authoring.edit import Originals, read_originals
from gpuenv._catalog.catalog import Catalog, load_catalog
from gpuenv._catalog.defects import ADVISORY, MANIFEST, SCHEMA, Patch, load_patch
from gpuenv._catalog.diff import DiffError, apply_edits, make_diff, parse_diff
from gpuenv._support.fields import load_toml
from gpuenv._support.files import replace_files
from gpuenv._support.hashing import sha256
from gpuenv._support.secrets import redact, without_login
from gpuenv._support.text import counted, decoded, encoded_like, read_bytes, read_text, some_of
from gpuenv.errors import bad_input
from gpuenv.report import Finding, Report

_EDITORS_FILE = re.compile(r"(^|/)(\.[^/]*|#[^/]*#|__pycache__)(/|$)|(~|\.orig|\.bak|\.rej)$")
# TOML's four kinds of string are matched too, so that a # inside one is passed over.
_STRING_OR_COMMENT = re.compile(
    r"""
      "{3} (?: \\. | [^\\] )*? "{3,5}
    | '{3} .*? '{3,5}
    | " (?: \\. | [^\\"] )* "
    | ' [^']* '
    | (?P<comment> \# [^\n]* )
    """,
    re.VERBOSE | re.DOTALL,
)


@dataclass(frozen=True, kw_only=True)
class Description:
    """What the user says about a patch. A part that is not given stays as an existing manifest has it."""

    summary: str | None
    symptom: str | None
    upstream: tuple[str, ...]
    fixed_in: Version | None

    def as_toml(self) -> dict[str, Any]:
        values = {
            "summary": self.summary,
            "symptom": self.symptom,
            "upstream": [redact(without_login(link)) for link in self.upstream],
            "fixed-in": str(self.fixed_in or ""),
        }
        return {key: value for key, value in values.items() if value}


def save_copy(
    copy: Path, catalog: Path, patch_id: str, description: Description, *, replace: bool, dry_run: bool
) -> Report:
    folder = catalog / "patches" / patch_id
    if (folder / ADVISORY).exists():
        raise bad_input(f"{folder} is an advisory", fix="choose another --id")
    originals = read_originals(copy)
    if catalog.name == "patches" or catalog.resolve().is_relative_to(copy.resolve()):
        raise bad_input(f"--catalog {catalog}: name the folder that holds patches/, outside the copy")
    if description.fixed_in and description.fixed_in <= originals.version:
        raise bad_input(
            f"--fixed-in {description.fixed_in} is no later than {originals}, which the patch is for"
        )

    edited = _edited_files(copy, originals)
    diff = b"".join(make_diff(path, originals.files[path], content) for path, content in edited.items())
    known = load_catalog([catalog] if (catalog / "patches").is_dir() else [])
    for other in known.patches:
        if other.id != patch_id:
            _require_no_overlap(diff, originals, other)
    if not replace:
        _require_nothing_lost(folder, known, originals, edited)

    change = _change_table(originals, edited)
    manifest = _manifest(folder, change, description)
    if not dry_run:
        folder.mkdir(parents=True, exist_ok=True)
        replace_files({folder / change["diff"]: diff, folder / MANIFEST: manifest})
    summary = f"the patch {patch_id} changes {counted(len(edited), 'file')} of {originals}"
    fix = f"install with --catalog {shlex.quote(str(catalog))}, or name it under catalogs in [tool.gpuenv]"
    findings = (
        *_syntax_findings(originals, edited),
        Finding("patch-saved", "info", summary, tuple(edited), fix),
    )
    return Report(changes=(f"write {folder}",), findings=findings, dry_run=dry_run)


def _edited_files(copy: Path, originals: Originals) -> dict[str, bytes]:
    present = {path.relative_to(copy).as_posix() for path in copy.rglob("*") if not path.is_dir()}
    added = [
        f"added: {path}"
        for path in sorted(present - originals.files.keys())
        if not _EDITORS_FILE.search(path)
    ]
    removed = [f"removed: {path}" for path in sorted(originals.files.keys() - present)]
    if added or removed:
        raise bad_input("a patch changes files, and cannot add or remove them", some_of(added + removed))
    edited = {}
    for path, original in sorted(originals.files.items()):
        content = read_bytes(copy / path)
        if content != original and (content := _saved_like(original, content, copy / path)) != original:
            edited[path] = content
    if not edited:
        raise bad_input(f"nothing was changed in {copy}")
    return edited


def _saved_like(original: bytes, edited: bytes, path: Path) -> bytes:
    """Undo an editor's change of encoding or line endings. Latin-1 and the like stay as they are."""
    text = decoded(edited, path, errors="surrogateescape", newline="")
    if "\0" in text:
        raise bad_input(f"{path} cannot go into a diff: it is not text")
    if b"\r\n" not in original:
        text = text.replace("\r\n", "\n")
    elif original.count(b"\n") == original.count(b"\r\n"):
        text = re.sub(r"\r?\n", "\r\n", text)
    return encoded_like(original, text)


def _require_no_overlap(diff: bytes, originals: Originals, other: Patch) -> None:
    for file in originals.changed_by(other):
        if edits := parse_diff(diff).get(file.path):
            try:
                apply_edits(originals.files[file.path], (*file.edits, *edits))
            except DiffError as error:
                raise bad_input(
                    f"the edit collides with the patch {other.id} in {file.path}: {error}",
                    fix=f"edit other lines, or replace that patch with --id {other.id} --replace",
                ) from error


def _require_nothing_lost(
    folder: Path, known: Catalog, originals: Originals, edited: Mapping[str, bytes]
) -> None:
    patch_id = folder.name
    if (folder / MANIFEST).exists():
        if lost := list(_undone_lines(load_patch(folder), originals, edited)):
            raise bad_input(
                f"the edit would undo what the patch {patch_id} changes in {originals}",
                some_of(lost),
                f"start from it with `gpuenv patch edit {originals.distribution} --id {patch_id}`, or pass --replace",
            )
    elif any(defect.id == patch_id for defect in (*known.patches, *known.advisories)):
        raise bad_input(
            f"another catalog has {patch_id}, and this one would take its place for every release",
            fix="choose another --id, or pass --replace",
        )


def _undone_lines(patch: Patch, originals: Originals, edited: Mapping[str, bytes]) -> Iterator[str]:
    """The lines that the patch adds and the edit lacks, or that the patch removes and the edit has."""
    for file in originals.changed_by(patch):
        original = originals.files.get(file.path, b"")
        try:
            patched = set(apply_edits(original, file.edits).splitlines())
        except DiffError:
            continue
        before, now = set(original.splitlines()), set(edited.get(file.path, original).splitlines())
        added, removed = patched - before, before - patched
        for line in sorted((added - now) | (removed & now)):
            yield f"{file.path}: {line.decode(errors='replace').strip()}"


def _change_table(originals: Originals, edited: Mapping[str, bytes]) -> dict[str, Any]:
    return {
        "distributions": [originals.distribution],
        "versions": [str(originals.version)],
        "diff": f"{originals.distribution}-{originals.version}.diff",
        "file": [
            {"path": path, "before": sha256(originals.files[path]), "after": sha256(content)}
            for path, content in edited.items()
        ],
    }


def _manifest(folder: Path, change: dict[str, Any], description: Description) -> bytes:
    document: dict[str, Any] = {
        "schema": SCHEMA,
        "summary": f"A local change to {change['distributions'][0]}",
    }
    comments = ""
    if (folder / MANIFEST).exists():
        load_patch(folder)  # refuse to build on a manifest that is not valid
        document = load_toml(folder / MANIFEST).data
        comments = "".join(_comment_lines(read_text(folder / MANIFEST)))
    # The first change that names a release is the one that counts.
    others = [old for old in document.get("change", ()) if old["diff"] != change["diff"]]
    document |= description.as_toml() | {"change": [change, *others]}
    try:
        return (comments + tomli_w.dumps(document)).encode()
    except UnicodeEncodeError as error:
        raise bad_input("an option's value is not valid text") from error


def _comment_lines(toml: str) -> Iterator[str]:
    """Every comment, for the top of the new manifest. One that followed a value says which."""
    for match in _STRING_OR_COMMENT.finditer(toml):
        if comment := match["comment"]:
            code = toml[: match.start()].rpartition("\n")[2].strip()
            yield f"{comment} (about: {code})\n" if code else f"{comment}\n"


def _syntax_findings(originals: Originals, edited: Mapping[str, bytes]) -> Iterator[Finding]:
    for path, content in edited.items():
        problem = _syntax_error(content) if path.endswith(".py") else None
        # An original that does not parse is for a newer Python than gpuenv's.
        if problem and not _syntax_error(originals.files[path]):
            yield Finding(
                "patch-breaks-syntax", "warning", f"the edited {path} is not valid Python: {problem}"
            )


def _syntax_error(source: bytes) -> str | None:
    try:
        ast.parse(source)
    except (SyntaxError, ValueError, RecursionError) as error:
        return str(error)
    return None
