"""The distributions that an environment's metadata says are installed, and what they require of each other."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from packaging.markers import UndefinedComparison, UndefinedEnvironmentName
from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from gpuenv._environment.environment import Environment
from gpuenv._environment.ledger import Ledger, Written
from gpuenv._environment.record import Row, parse_record, update_record
from gpuenv._machine.vendors import is_cupy
from gpuenv._support.files import read
from gpuenv._support.hashing import sha256


@dataclass(frozen=True, kw_only=True, eq=False)
class Distribution:
    """An installed package, as its `.dist-info` folder describes it."""

    name: str
    version: str
    info: Path
    anchor: Path  # where the paths in RECORD start that leave site-packages, such as ../../../bin/f2py
    rows: tuple[Row, ...]  # none where RECORD is missing or malformed
    in_conda_meta: bool = False  # some of conda's packages have no INSTALLER file

    def __str__(self) -> str:
        return f"{self.name} {self.version}"

    @property
    def release(self) -> Version | None:
        try:
            return Version(self.version)
        except InvalidVersion:
            return None

    @property
    def site(self) -> Path:
        return self.info.parent

    @cached_property
    def is_editable(self) -> bool:
        try:
            return bool(json.loads((self.info / "direct_url.json").read_bytes())["dir_info"]["editable"])
        except (OSError, ValueError, KeyError, TypeError):
            return False

    @property
    def is_direct(self) -> bool:
        """It came from a path, a URL or a repository."""
        return (self.info / "direct_url.json").exists()

    @cached_property
    def installer(self) -> str:
        return read(self.info / "INSTALLER").strip() or ("conda" if self.in_conda_meta else "")

    def header(self, key: str) -> tuple[str, ...]:
        return _headers(self.info / "METADATA", key)

    @cached_property
    def has_metadata(self) -> bool:
        return bool(self.header("Name"))

    @cached_property
    def tags(self) -> tuple[str, ...]:
        return _headers(self.info / "WHEEL", "Tag")

    @cached_property
    def requires(self) -> tuple[str, ...]:
        return self.header("Requires-Dist")

    @cached_property
    def packages(self) -> frozenset[str]:
        """The top-level packages that it brings."""
        tops = (row.path.partition("/") for row in self.rows if row.path.endswith("/__init__.py"))
        return frozenset(top for top, _, rest in tops if rest == "__init__.py")

    @cached_property
    def locations(self) -> dict[str, str]:
        """Where each path of RECORD lies."""
        site = str(self.site)
        return {
            path: self._locate(path) if "./" in path or "//" in path else f"{site}/{path}"
            for path, _, _ in self.rows
        }

    def _locate(self, path: str) -> str:
        return os.path.normpath(f"{self.anchor if path.startswith('../') else self.site}/{path}")


def find_distributions(environment: Environment) -> tuple[Distribution, ...]:
    hashes, sites = _conda_hashes(environment), environment.own_sites
    found = tuple(_read(info, sites.get(info.parent, info.parent)) for info in _info_folders(environment))
    if not hashes:
        return found
    ledger = Ledger(environment.state)
    found = tuple(replace(d, in_conda_meta=f"{d.info}/METADATA" in hashes) for d in found)
    return tuple(
        replace(d, rows=_as_conda_installed(d, hashes, ledger)) if d.installer == "conda" else d
        for d in found
    )


def installed_names(environment: Environment) -> set[str]:
    return {name_and_version(info)[0] for info in _info_folders(environment)}


def cupy_of_other_pythons(environment: Environment) -> tuple[Path, ...]:
    infos = environment.root.glob("lib/python3*/site-packages/*cupy*.dist-info")
    return tuple(info for info in infos if is_cupy(name_and_version(info)[0]))


def _info_folders(environment: Environment) -> list[Path]:
    return [info for site in environment.sites for info in sorted(site.glob("*.dist-info"))]


def name_and_version(info: Path) -> tuple[str, str]:
    name, _, version = info.stem.rpartition("-")
    return canonicalize_name(name or version), version


def _read(info: Path, anchor: Path) -> Distribution:
    name, version = name_and_version(info)
    # virtualenv, which Poetry uses, lists folders for bytecode in the RECORD of pip, and does not make them.
    rows = tuple(row for row in _rows_of(info) if not row.path.endswith("/__pycache__"))
    # PDM leaves the hash blank for a file that it links from its cache, where the wheel's own RECORD lies.
    if cache := read(info / "REFER_TO").strip():
        in_wheel = {row.path: row for row in _rows_of(Path(cache, info.name))}
        rows = tuple(in_wheel.get(row.path, row) if row.hash == "sha256:" else row for row in rows)
    return Distribution(name=name, version=version, info=info, anchor=anchor, rows=rows)


def _rows_of(info: Path) -> tuple[Row, ...]:
    try:
        return parse_record((info / "RECORD").read_bytes())
    except (OSError, ValueError):
        return ()


def _headers(path: Path, key: str) -> tuple[str, ...]:
    fields = (line.partition(":") for line in read(path).partition("\n\n")[0].splitlines())
    return tuple(value.strip() for name, _, value in fields if name.lower() == key.lower())


def _conda_hashes(environment: Environment) -> dict[str, str]:
    """By location; empty for a file whose hash conda did not note."""
    hashes, real_root = {}, environment.real_root
    for file in environment.root.glob("conda-meta/*.json"):
        try:
            for entry in json.loads(file.read_bytes())["paths_data"]["paths"]:
                # A file that names the prefix is rewritten on install.
                rewritten = "prefix_placeholder" in entry or entry.get("path_type") != "hardlink"
                digest = entry.get("sha256_in_prefix") or (None if rewritten else entry.get("sha256"))
                # conda itself lists a noarch package's files as they lie in the package, not as installed.
                top, _, rest = entry["_path"].partition("/")
                folder = environment.site if top == "site-packages" else f"{real_root}/{top}"
                hashes[f"{folder}/{rest}"] = f"sha256:{digest}" if digest else ""
        except (OSError, ValueError, KeyError, TypeError, AttributeError):
            continue
    return hashes


def _as_conda_installed(
    distribution: Distribution, hashes: dict[str, str], ledger: Ledger
) -> tuple[Row, ...]:
    """conda's builds change and drop files after RECORD is written, so conda's own list decides."""
    located = ((row.path, os.path.normpath(f"{distribution.site}/{row.path}")) for row in distribution.rows)
    expected = {path: hashes[at] for path, at in located if at in hashes}
    expected |= _patched_since(distribution, expected, ledger.records(distribution.name))
    return tuple(Row(path, digest) for path, digest in expected.items())


def _patched_since(
    distribution: Distribution, conda: dict[str, str], records: list[Written]
) -> dict[str, str]:
    """The new hashes of the files that gpuenv made from conda's. conda-meta is conda's, and is never edited."""
    if not records:
        return {}
    recorded = {row.path: row.hash for row in distribution.rows}
    ours = [r for r in records if recorded.get(r.path) == r.after and conda.get(r.path) == sha256(r.pristine)]
    hashes = {record.path: record.after for record in ours}
    # conda has a hash of RECORD too, which must differ in nothing but those rows.
    path, originals = (
        f"{distribution.info.name}/RECORD",
        {r.path: (conda[r.path], len(r.pristine)) for r in ours},
    )
    with suppress(OSError):
        content = (distribution.site / path).read_bytes()
        if sha256(update_record(content, originals)) == conda.get(path):
            hashes[path] = sha256(content)
    return hashes


@dataclass(frozen=True)
class Need:
    """A requirement that the installed distribution `by` has."""

    by: Distribution
    name: str
    versions: SpecifierSet
    extras: frozenset[str] = frozenset()

    @property
    def requirement(self) -> str:
        return f"{self.name}{self.versions}"


def needs_of(distribution: Distribution, markers: Mapping[str, str], extra: str = "") -> Iterator[Need]:
    """Extras are left out by default: nothing records which of them were asked for."""
    for text in distribution.requires:
        try:
            requirement = Requirement(text)
            if requirement.marker is None or requirement.marker.evaluate({**markers, "extra": extra}):
                yield Need(
                    distribution,
                    canonicalize_name(requirement.name),
                    requirement.specifier,
                    frozenset(requirement.extras),
                )
        except (InvalidRequirement, UndefinedComparison, UndefinedEnvironmentName):
            continue


def with_dependencies(
    start: Iterable[Distribution], installed: Iterable[Distribution], markers: Mapping[str, str]
) -> tuple[Distribution, ...]:
    found, others = list(start), list(installed)
    for distribution in found:
        names = {need.name for need in needs_of(distribution, markers)}
        found += [other for other in others if other.name in names and other not in found]
    return tuple(found)
