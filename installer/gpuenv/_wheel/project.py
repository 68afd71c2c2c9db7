"""Points a uv project at patched wheels, by editing its `pyproject.toml` and locking again."""

import difflib
import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomlkit
from packaging.utils import canonicalize_name, parse_wheel_filename
from tomlkit.items import Array

from gpuenv._catalog.own_wheels import is_own, original_version
from gpuenv._index.uv import Uv
from gpuenv._locks.formats import load_lock
from gpuenv._locks.pins import Lock
from gpuenv._locks.platform import Platform
from gpuenv._resolve.inputs import named
from gpuenv._support.fields import parse_toml
from gpuenv._support.files import replace_files
from gpuenv._support.text import decoded, encoded_like, read_bytes, require_utf8, some_of
from gpuenv._wheel.originals import outgrown
from gpuenv.errors import bad_input, failure

Source = dict[str, Any]
_HEADING_MARK = re.compile(r"(?m)^(.*) #gpuenv:(\d+)$")


@dataclass(frozen=True, kw_only=True)
class Adoption:
    """The edit to the `pyproject.toml` at the root of a workspace."""

    root: Path
    wheels: tuple[Path, ...]
    before: str
    after: str

    def diff(self) -> list[str]:
        old, new = self.before.splitlines(), self.after.splitlines()
        return list(difflib.unified_diff(old, new, lineterm="", n=1))[2:]

    def apply(self, uv: Uv) -> Iterator[str]:
        """Yields what it changed. If anything goes wrong, both files are put back."""
        project, lock = (self.root / "pyproject.toml").resolve(), (self.root / "uv.lock").resolve()
        saved, earlier = (
            {path: read_bytes(path) for path in (project, lock)},
            load_lock(self.root / "uv.lock"),
        )
        uv.observer.step("locking the project again")
        try:
            if self.after != self.before:
                text = self.after.replace("\n", "\r\n") if b"\r\n" in saved[project] else self.after
                replace_files({project: encoded_like(saved[project], text)})
            uv.run("lock the project with the patched wheels", "lock")
            self._require_only_these_changed(earlier, load_lock(self.root / "uv.lock"))
        except BaseException:
            replace_files(saved)
            raise
        yield from (f"change {path}" for path, content in saved.items() if read_bytes(path) != content)

    def _require_only_these_changed(self, earlier: Lock, now: Lock) -> None:
        old, new = (
            {f"{pin.name} {original_version(pin.version)}" for pin in lock.pins} for lock in (earlier, now)
        )
        # A release that the project has left takes its own dependencies along.
        if new - old or (old - new and not outgrown(earlier)):
            summary = "locking again would change other packages too, so the project stays as it was"
            fix = f"first bring the lock up to date with: {shlex.join(['uv', 'lock', '--project', str(self.root)])}"
            raise failure("lock-outdated", summary, some_of(sorted(old ^ new)), fix)
        used = {pin.local_path.resolve() for pin in now.pins if pin.local_path}
        if unused := [wheel.name for wheel in self.wheels if wheel.resolve() not in used]:
            summary = "uv did not lock these patched wheels, so the project stays as it was"
            raise failure(
                "lock-not-written",
                summary,
                unused,
                "remove that package's source from the workspace's members",
            )


def plan_adoption(root: Path, wheels: Mapping[Path, Sequence[Platform]]) -> Adoption:
    path = root / "pyproject.toml"
    data = read_bytes(path)
    require_utf8(data, path)
    before = decoded(data, path)
    settings = parse_toml(before, path).nested("tool", "uv")
    constrained = {
        each.name for each in named(settings.each("constraint-dependencies", str)) if not each.marker
    }
    text, comments = _without_headings(before)
    document = tomlkit.parse(text)
    uv_table = document.setdefault("tool", tomlkit.table(is_super_table=True)).setdefault(
        "uv", tomlkit.table()
    )

    for name, own in _by_package(wheels).items():
        # uv uses a source only for a package that the project names, and CuPy may come with a dependency.
        if name not in constrained:
            document["tool"]["uv"].setdefault("constraint-dependencies", tomlkit.array()).append(name)
        earlier = settings.nested("sources").data
        key = next((key for key in earlier if canonicalize_name(key) == name), name)
        sources = _sources(root, own, earlier.get(key, []))
        if sources != earlier.get(key):
            uv_table.setdefault("sources", tomlkit.table())[key] = _as_toml(sources)
    after = _HEADING_MARK.sub(lambda match: comments[int(match[2])] + match[1], tomlkit.dumps(document))
    return Adoption(root=root, wheels=tuple(wheels), before=before, after=after)


def _without_headings(text: str) -> tuple[str, list[str]]:
    """tomlkit counts the comment above a table to the table before it, and would add keys in between."""
    comments: list[str] = []

    def mark(match: re.Match[str]) -> str:
        comments.append(match[1])
        return f"{match[2]} #gpuenv:{len(comments) - 1}"

    return re.sub(r"(?m)((?:^#.*\n)+)(^\[.*)$", mark, text), comments


def _by_package(wheels: Mapping[Path, Sequence[Platform]]) -> dict[str, dict[Path, Sequence[Platform]]]:
    packages: dict[str, dict[Path, Sequence[Platform]]] = {}
    for wheel, platforms in wheels.items():
        packages.setdefault(parse_wheel_filename(wheel.name)[0], {})[wheel] = platforms
    for name, own in packages.items():
        places = [_marker(platform) for platforms in own.values() for platform in platforms]
        if len(set(places)) < len(places):
            summary = (
                f"the project locks several releases of {name} for one Python, and a source can name only one"
            )
            raise bad_input(
                summary,
                [wheel.name for wheel in own],
                "lock one release, or use --lock uv.lock and add the sources yourself",
            )
    return packages


def _sources(
    root: Path, wheels: Mapping[Path, Sequence[Platform]], earlier: Source | list[Source]
) -> list[Source]:
    """A source of the user's own goes on serving the machines that have no patched wheel."""
    ours = []
    for wheel, platforms in wheels.items():
        path = os.path.relpath(wheel, root) if wheel.is_relative_to(root) else str(wheel)
        if wheel.name.endswith("-py3-none-any.whl") and len(wheels) == 1:
            return [{"path": path}]
        ours += [{"path": path, "marker": _marker(platform)} for platform in platforms]
    covered = {source["marker"] for source in ours}
    others = []
    for source in earlier if isinstance(earlier, list) else [earlier]:
        marker = source.get("marker", "")
        if is_own("".join(os.path.basename(source.get("path", "")).split("-")[1:2])):
            others += [source] if marker and marker not in covered else []
            continue
        excluded = (f"({each.replace('==', '!=').replace(' and ', ' or ')})" for each in sorted(covered))
        conditions = [each for each in excluded if each not in marker]
        own_condition = [f"({marker})" if conditions else marker] if marker else []
        others.append({**source, "marker": " and ".join(own_condition + conditions)})
    return sorted([*ours, *others], key=lambda source: source["marker"], reverse=True)


def _marker(platform: Platform) -> str:
    python = platform.markers["python_version"]
    return (
        f"sys_platform == 'linux' and platform_machine == '{platform.cpu}' and python_version == '{python}'"
    )


def _as_toml(sources: Sequence[Source]) -> Array:
    array = tomlkit.array()
    for source in sources:
        table = tomlkit.inline_table()
        table.update(source)
        array.append(table)
    return array.multiline(True)
