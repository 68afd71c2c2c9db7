"""Describes an environment as CycloneDX, with its licences, dependencies, hash repairs and patches."""

import difflib
import io
import json
import os
import re
import time
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from urllib.parse import quote

from packaging.utils import canonicalize_name

from gpuenv import __version__
from gpuenv._catalog.defects import Patch
from gpuenv._catalog.own_wheels import original_version
from gpuenv._catalog.patched_file import build
from gpuenv._environment.built_in import built_into
from gpuenv._environment.distributions import Distribution, needs_of
from gpuenv._environment.ledger import Ledger
from gpuenv._environment.patches import PatchSurvey
from gpuenv._environment.snapshot import Snapshot
from gpuenv._machine.vendors import is_cupy
from gpuenv._support.hashing import hash_file, sha256
from gpuenv._support.secrets import redact
from gpuenv.report import Finding, HashRepair, Report, root_causes_first

Json = dict[str, Any]


@dataclass(frozen=True)
class _PatchedFile:
    """A file as its wheel has it, and after each of its patches, when they are applied in order of id."""

    path: str
    pristine: bytes
    installed: bytes
    after: dict[str, bytes]  # by patch, in that order


def with_sbom(report: Report, path: Path, snapshot: Snapshot) -> Report:
    """Writes the file, and adds to the report what became of it."""
    if not any(check.id == "files" and check.status == "passed" for check in report.checks):
        summary = f"no SBOM was written to {path}, since the files are not what their metadata says"
        finding = Finding("sbom-not-written", "warning", summary)
    else:
        text = json.dumps(_document(report, snapshot), indent=2)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f"{text}\n")
            finding = Finding("sbom-written", "info", f"the SBOM is in {path}")
        except OSError as error:
            finding = Finding("sbom-not-written", "error", f"cannot write {path}: {error.strerror}")
    return replace(report, findings=root_causes_first((*report.findings, finding)))


def _document(report: Report, snapshot: Snapshot) -> Json:
    environment, receipt = snapshot.environment, snapshot.receipt
    # Where two folders of a Python's path hold one release, it is one component.
    unique = {_reference(distribution): distribution for distribution in snapshot.distributions}
    body = {
        "metadata": {
            "timestamp": _timestamp(),
            "tools": {"components": [{"type": "application", "name": "gpuenv", "version": __version__}]},
            "component": {
                "type": "application",
                "bom-ref": "environment",
                "name": environment.root.name or "environment",
                "properties": _properties(
                    ("digest", report.digest),
                    ("python", str(environment.python_version)),
                    ("target", report.target if report.cupy else None),
                    ("proven-level", report.level if report.ok else "none"),
                    ("lock", receipt.lock_sha256 if receipt else None),
                ),
            },
        },
        "components": [_component(distribution, snapshot) for distribution in unique.values()],
        "dependencies": [
            {"ref": "environment", "dependsOn": list(unique)},
            *_edges(unique, environment.markers),
        ],
    }
    serial = uuid.uuid5(uuid.NAMESPACE_OID, json.dumps(body))
    return {"bomFormat": "CycloneDX", "specVersion": "1.6", "serialNumber": serial.urn, "version": 1, **body}


def _timestamp() -> str:
    fixed = os.environ.get("SOURCE_DATE_EPOCH", "")
    moment = time.gmtime(int(fixed) if re.fullmatch(r"[0-9]{1,10}", fixed) else None)
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", moment)


def _reference(distribution: Distribution) -> str:
    return f"{distribution.name}@{distribution.version}"


def _component(distribution: Distribution, snapshot: Snapshot) -> Json:
    receipt = snapshot.receipt
    is_locked = receipt is not None and any(
        (package.name, package.version) == (distribution.name, distribution.version)
        for package in receipt.packages
    )
    repair = _repair_of(distribution, receipt.hash_repairs) if receipt and is_locked else None
    surveys = [survey for survey in snapshot.surveys if survey.distribution == distribution]
    files = _patched_files(distribution, surveys, Ledger(snapshot.environment.state))
    applied = {patch_id for file in files for patch_id in file.after}
    known = {patch.id: patch for survey in surveys for patch in survey.patches}
    release, built_in = original_version(distribution.version), built_into(distribution)
    component: Json = {
        "type": "library",
        "bom-ref": _reference(distribution),
        "name": distribution.name,
        "version": release,
        "properties": _properties(
            ("from-lock", json.dumps(is_locked)),
            ("wheel-version", distribution.version if built_in else None),
            *(_repair_properties(repair) if repair else ()),
            *(("patched-file", f"{f.path} {sha256(f.pristine)} {sha256(f.installed)}") for f in files),
            *(("patch-not-applied", patch_id) for patch_id in known if patch_id not in applied),
        ),
    }
    if not _is_local_source(distribution):
        component["purl"] = f"pkg:pypi/{quote(distribution.name)}@{quote(release)}"
    if repair:
        component["hashes"] = _hashes(repair.served)
    if applied:
        patches = [_patch(patch_id, known.get(patch_id), files) for patch_id in sorted(applied)]
        component["pedigree"] = {"patches": patches}
    if built_in:
        original = {
            "type": "file",
            "name": built_in.note.original_filename,
            "hashes": _hashes(built_in.note.original_sha256),
        }
        component.setdefault("pedigree", {})["ancestors"] = [original]
    if licences := _licences(distribution):
        component["licenses"] = licences
    return component


def _hashes(digest: str) -> list[Json]:
    return [{"alg": "SHA-256", "content": digest.removeprefix("sha256:")}]


def _licences(distribution: Distribution) -> list[Json]:
    """As the package declares them. Only its License-Expression is known to be SPDX, so nothing else is called that."""
    if expression := distribution.header("License-Expression"):
        return [{"expression": expression[0], "acknowledgement": "declared"}]
    classifiers = [each for each in distribution.header("Classifier") if each.startswith("License ::")]
    names = [each.rpartition(":: ")[2] for each in classifiers] or distribution.header("License")[:1]
    declared = (name for name in dict.fromkeys(names) if name not in ("", "UNKNOWN", "OSI Approved"))
    return [{"license": {"name": name[:200], "acknowledgement": "declared"}} for name in declared]


def _edges(components: Mapping[str, Distribution], markers: Mapping[str, str]) -> Iterator[Json]:
    """An extra's requirements count where another installed package asks for that extra."""
    references = {_key(d.name): reference for reference, d in components.items()}
    needs: dict[str, set[str]] = {reference: set() for reference in components}
    pending = [(reference, "") for reference in components]
    for reference, extra in pending:
        for need in needs_of(components[reference], markers, extra):
            if needed := references.get(_key(need.name)):
                needs[reference].add(needed)
                pending += [(needed, each) for each in sorted(need.extras) if (needed, each) not in pending]
    for reference, needed_ones in needs.items():
        yield {"ref": reference, "dependsOn": sorted(needed_ones - {reference})}


def _key(name: str) -> str:
    """Any CuPy meets a requirement on any other."""
    return "cupy" if is_cupy(name) else name


def _is_local_source(distribution: Distribution) -> bool:
    """A folder or a repository is not the index's package of that name."""
    try:
        origin = json.loads((distribution.info / "direct_url.json").read_bytes())
        return "dir_info" in origin or "vcs_info" in origin
    except (OSError, ValueError, TypeError):
        return False


def _repair_of(distribution: Distribution, repairs: Iterable[HashRepair]) -> HashRepair | None:
    by_name = {canonicalize_name(re.split(r"-(?=[0-9])", repair.filename)[0]): repair for repair in repairs}
    return by_name.get(canonicalize_name(distribution.name))


def _repair_properties(repair: HashRepair) -> Iterator[tuple[str, str]]:
    for key in ("filename", "locked", "served", "verdict", "note"):
        yield f"hash-repair:{key}", getattr(repair, key)


def _patch(patch_id: str, manifest: Patch | None, files: Sequence[_PatchedFile]) -> Json:
    defect: Json = {"type": "defect", "id": patch_id}
    if manifest:
        links = [quote(redact(link), safe="%:/?#&=@+,;*") for link in manifest.upstream if "://" in link]
        defect |= {"description": redact(manifest.summary), "references": links}
    patch: Json = {"type": "unofficial"}
    if diff := "".join(_diff(file, patch_id) for file in files if patch_id in file.after):
        patch["diff"] = {"text": {"contentType": "text/x-diff", "content": diff}}
    return patch | {"resolves": [defect]}


def _diff(file: _PatchedFile, patch_id: str) -> str:
    """Against the file with the earlier patches in it, so that a component's diffs apply in turn."""
    states = [file.pristine, *file.after.values()]
    step = list(file.after).index(patch_id)
    old, new = (io.StringIO(state.decode(errors="replace")).readlines() for state in states[step : step + 2])
    lines = difflib.unified_diff(old, new, f"a/{file.path}", f"b/{file.path}")
    return "".join(
        line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines
    )


def _properties(*pairs: tuple[str, str | None]) -> list[Json]:
    return [{"name": f"gpuenv:{name}", "value": redact(value)} for name, value in pairs if value]


def _patched_files(
    distribution: Distribution, surveys: Iterable[PatchSurvey], ledger: Ledger
) -> list[_PatchedFile]:
    """From the files' bytes, so that a patch is found even where its catalog was not given."""
    found, built_in = {}, built_into(distribution)
    for record in (*(built_in.records if built_in else ()), *ledger.records(distribution.name)):
        if hash_file(distribution.locations.get(record.path, "")) == record.after:
            content = (distribution.site / record.path).read_bytes()
            # Without their catalog, the patches to one file cannot be told apart. The first gets all of it.
            after = dict.fromkeys(sorted(record.patches), content)
            found[record.path] = _PatchedFile(record.path, record.pristine, content, after)
    for survey in surveys:
        for path, file in survey.files.items():
            if file and file.applied:
                ids = sorted(file.applied)
                after = {patch: build(file, survey.changes[path], ids[:n]) for n, patch in enumerate(ids, 1)}
                found[path] = _PatchedFile(path, file.pristine, file.content, after)
    return [found[path] for path in sorted(found)]
