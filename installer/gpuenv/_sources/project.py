"""A uv project: the packages of its `uv.lock`, and the Python that it asks for."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from packaging.utils import canonicalize_name

from gpuenv._catalog.catalog import Catalog
from gpuenv._catalog.own_wheels import is_own
from gpuenv._index.uv import Uv, uv_failure
from gpuenv._locks.formats import load_project_lock
from gpuenv._locks.pins import Pin
from gpuenv._locks.platform import Platform
from gpuenv._locks.requirements import logical_lines, split_line
from gpuenv._machine.model import Machine
from gpuenv._sources.lock_file import LockSource
from gpuenv._sources.project_settings import project_venv
from gpuenv._sources.selection import Destination, Selection
from gpuenv._spec import InstallSpec
from gpuenv._support.locations import absolute, as_url, local_path
from gpuenv._support.text import is_true, some_of
from gpuenv.errors import InputError, failure
from gpuenv.report import Finding

_OUTDATED = re.compile("(Resolving despite|Ignoring) existing lockfile.*|The lockfile .* needs to be updated")


class ProjectSource(LockSource):
    """uv says which packages a selection needs. Their files and hashes are read from `uv.lock`."""

    def __init__(self, spec: InstallSpec, catalog: Catalog, machine: Machine, folder: Path) -> None:
        super().__init__(spec, catalog, machine, load_project_lock(folder))
        self._folder, self._root = Path(os.path.abspath(folder)), Path(self.lock.name).parent
        self._by_name_or_folder: dict[str, list[Pin]] = {}
        for pin in self.lock.pins:
            key = pin.origin["path"] if pin.kind == "directory" else pin.name
            self._by_name_or_folder.setdefault(key, []).append(pin)
        self.default_venv = project_venv(self._root)

    def pinned_python(self, uv: Uv) -> str | None:
        """With another Python than uv's choice, the next `uv run` would rebuild the environment."""
        return os.environ.get("UV_PYTHON") or uv.pinned_python()

    def select(self, uv: Uv, destination: Destination) -> Selection:
        uv.observer.step("reading the project's lock")
        selection = super().select(uv, destination)
        findings = tuple(self.lock_findings(uv, destination.python))
        if any(finding.severity == "error" for finding in findings):
            raise InputError(*findings)
        return replace(selection, findings=(*selection.findings, *findings))

    def lock_findings(self, uv: Uv, python: Path | None) -> Iterator[Finding]:
        """Whether uv.lock still says what the project's files ask for."""
        check = ("lock", "--check", "--python", str(python or self.pythons))
        fix = shlex.join(["uv", "lock", "--project", str(self._root)])
        if self.spec.locked or is_true(os.environ.get("UV_LOCKED", "")):
            finished = uv.attempt(*check)
            if finished.returncode and "needs to be updated" not in finished.stderr:
                raise uv_failure("confirm that uv.lock is current", finished)
            if finished.returncode:
                summary = "uv.lock is out of date with the project's files or uv's settings"
                yield Finding("lock-outdated", "error", summary, fix=fix)
            return
        # Offline, uv cannot finish locking anew, but its log says that it set out to. A mirror is no reason.
        indexes = [
            *os.environ.get("UV_INDEX", "").split(),
            *(as_url(pin.index) for pin in self.lock.pins if pin.index),
        ]
        variables = {"UV_INDEX": " ".join(dict.fromkeys(indexes))}
        finished = uv.attempt(*check, "--offline", "--no-build", "--verbose", variables=variables)
        if reason := _OUTDATED.search(finished.stderr):
            is_wanted = is_true(os.environ.get("UV_FROZEN", ""))
            fix += "" if is_wanted else "\nor, to use the lock as it is, set UV_FROZEN=1"
            summary = "uv.lock is behind the project's files or uv's settings"
            yield Finding("lock-outdated", "warning" if is_wanted else "error", summary, (reason[0],), fix)
        elif finished.returncode and python:
            summary = (
                "without the network or a build, uv cannot tell whether uv.lock is behind the project's files"
            )
            yield Finding("lock-outdated", "warning", summary, fix="to find out, install with --locked")

    def _needs_compiler(self, selection: Selection, destination: Destination) -> bool:
        """Where the checks would fail without it, and where the environment has it from such an install."""
        if not (selection.choice and self.spec.auto_extra and selection.compiler_wheels(self.catalog)):
            return False
        wheel = selection.choice.target.vendor.compiler_wheel
        is_asked_for = self.spec.math_libs or any("nvrtc" in each.lower() for each in self.spec.with_packages)
        if is_asked_for or any(name.startswith(wheel) for name in selection.pins):
            return False
        had_it = wheel in destination.kept_additions
        return had_it or (destination.must_compile and selection.lacks_compiler(self.machine))

    def needed_today(self, uv: Uv, platform: Platform, *, default_groups: bool) -> dict[str, Pin]:
        """The packages that the spec's extras and groups select."""
        return self._pins(
            uv, platform, self.spec.extras, *([] if default_groups else ["--no-default-groups"])
        )

    def closing_advice(self, selection: Selection, root: Path) -> Iterator[Finding]:
        if selection.cupy is None:
            return
        extras = shlex.join(word for extra in selection.extras for word in ("--extra", extra))
        summary = "you can go on using `uv run` and `uv sync` in this project"
        facts = []
        if not is_own(selection.pins[selection.cupy.distribution].version):
            facts.append(
                "uv undoes the patches whenever it reinstalls CuPy: with --reinstall, for another CuPy release, and for another Python"
            )
        if extras:
            summary = f"keep passing {extras} to `uv run` and `uv sync`"
            facts.insert(0, "without it, `uv sync` removes CuPy")
        if selection.additions and selection.additions.pins:
            added = ", ".join(some_of(pin.name for pin in selection.additions.pins))
            facts.append(f"unless you pass --inexact, `uv sync` removes what is not in uv.lock: {added}")
        again = selection.spec.for_receipt().command_for(root)
        yield Finding(
            "using-uv", "info", summary, tuple(facts), f"if that happens, run: {again}" if facts else ""
        )

    def _pins(self, uv: Uv, platform: Platform, extras: Sequence[str], *more: str) -> dict[str, Pin]:
        # As requirements, because an export to pylock downloads every file that has no hash.
        options = [
            "--frozen",
            "--offline",
            "--format=requirements.txt",
            "--no-header",
            "--no-annotate",
            *more,
        ]
        spec = self.spec
        lists = {
            "extra": extras,
            "group": spec.groups,
            "no-group": spec.no_groups,
            "only-group": spec.only_groups,
        }
        for flag, names in lists.items():
            options += [f"--{flag}={name}" for name in names]
        if self.spec.no_dev:
            options.append("--no-dev")
        finished = replace(uv, project=self._folder).attempt("export", *options)
        if finished.returncode:
            purpose = f"select {' and '.join(extras) or 'packages'} from {self.lock.name}"
            raise InputError(*uv_failure(purpose, finished).findings)
        pins = tuple(self._pin_for(line) for _, line in logical_lines(finished.stdout))
        return replace(self.lock, pins=pins).select(platform.markers)

    def _pin_for(self, line: str) -> Pin:
        text, marker, hashes = split_line(line.removeprefix("-e "))
        found = self._pins_matching(text)
        if not found:
            raise failure(
                "lock-unreadable", f"uv selects {text}, which gpuenv cannot find in {self.lock.name}"
            )
        # One release can be locked from two indexes.
        pin = max(found, key=lambda pin: set(pin.hashes) == set(hashes))
        origin = {**pin.origin, "editable": line.startswith("-e ")} if pin.kind == "directory" else pin.origin
        return replace(pin, marker=marker, origin=origin)

    def _pins_matching(self, requirement: str) -> list[Pin]:
        if named := re.fullmatch(r"([\w-][\w.-]*)(?:==(\S+)| @ (.+))", requirement):
            name, version, address = named.groups()
            pins = self._by_name_or_folder.get(canonicalize_name(name), [])
            if version:
                return [pin for pin in pins if str(pin.version) == version and pin.kind != "vcs"]
            return [
                pin for pin in pins if pin.kind != "registry" and pin.origin.get("commit-id", "") in address
            ]
        path = str(local_path(absolute(requirement, self._root)))
        archives = [pin for pin in self.lock.pins if pin.artifacts and pin.artifacts[0].location == path]
        return self._by_name_or_folder.get(path) or archives
