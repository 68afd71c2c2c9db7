"""Adds wheels to a folder that serves as --find-links, and keeps a static simple index of it in `simple/`."""

import html
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from filelock import FileLock
from packaging.utils import parse_wheel_filename

from gpuenv._support.files import naming, read
from gpuenv._support.hashing import Hasher, hash_file
from gpuenv._support.set_aside import replace_keeping, set_aside
from gpuenv._wheel.patching import PatchedWheel
from gpuenv.errors import bad_input

SIMPLE = "simple"
_GENERATOR = '<meta name="generator" content="gpuenv">'
_OWN_LINK = re.compile(r'<a href="(\.\./\.\./[^"/]+\.whl#sha256=\w+|[\w-]+/)">[^<]+</a><br>\n')
_PART = ".gpuenv-part"


def require_usable(folder: Path) -> None:
    if os.path.lexists(folder) and not folder.is_dir():
        raise bad_input(f"{folder} is a file, and the wheels go into a folder")
    for page in (*folder.glob(f"{SIMPLE}/index.html"), *folder.glob(f"{SIMPLE}/*/index.html")):
        if page.stat().st_size and _GENERATOR not in read(page):
            raise bad_input(
                f"{page} was not written by gpuenv, so it stays as it is", fix="name another folder"
            )


def publish(folder: Path, wheels: Sequence[PatchedWheel]) -> list[str]:
    """The names of the wheels that were not there yet. A wheel gets its name only once it is whole."""
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".gpuenv.lock"):
        try:
            parts = {wheel.filename: _write_part(folder, wheel) for wheel in wheels}
            new = [
                name for name, part in parts.items() if hash_file(str(part)) != hash_file(str(folder / name))
            ]
            for name in new:
                # A wheel's name stands for its bytes, so other bytes under it are not gpuenv's.
                if os.path.lexists(folder / name):
                    set_aside(str(folder), str(folder / name))
                parts[name].replace(folder / name)
        finally:
            for part in folder.glob(f".*{_PART}"):  # a killed run's too
                part.unlink()
        pages = {path: page for path, page in _pages(folder) if read(path) != page}
        for path in pages:
            path.parent.mkdir(parents=True, exist_ok=True)
        replace_keeping(folder, {path: page.encode() for path, page in pages.items()}, _is_as_written)
    return new


def _is_as_written(page: Path) -> bool:
    return _OWN_LINK.sub("", read(page)) == _page({})


def wheels_in(folder: Path) -> dict[str, list[Path]]:
    """By package."""
    wheels: dict[str, list[Path]] = {}
    for path in sorted(filter(Path.is_file, folder.glob("[!.]*.whl"))):
        with suppress(ValueError):
            name = parse_wheel_filename(path.name)[0]
            wheels.setdefault(name, []).append(path)
    return wheels


def _write_part(folder: Path, wheel: PatchedWheel) -> Path:
    part = folder / f".{wheel.filename.removesuffix('.whl')}{_PART}"
    part.unlink(missing_ok=True)
    with naming(folder / wheel.filename), part.open("xb") as output:
        wheel.write(output)
        output.flush()
        os.fsync(output.fileno())
    return part


def _pages(folder: Path) -> Iterator[tuple[Path, str]]:
    """The list of packages comes last, so that it never links to a page that is not there."""
    wheels = wheels_in(folder)
    hashes = Hasher().hash_all(str(path) for paths in wheels.values() for path in paths)
    emptied = {page.parent.name for page in folder.glob(f"{SIMPLE}/*/index.html")}
    for name in sorted(wheels.keys() | emptied):
        readable = ((path.name, digest) for path in wheels.get(name, ()) if (digest := hashes[str(path)]))
        links = {file: f"../../{quote(file)}#{digest.replace(':', '=')}" for file, digest in readable}
        yield folder / SIMPLE / name / "index.html", _page(links)
    yield folder / SIMPLE / "index.html", _page({name: f"{name}/" for name in wheels})


def _page(links: dict[str, str]) -> str:
    lines = [f'<a href="{html.escape(target)}">{html.escape(text)}</a><br>' for text, target in links.items()]
    return "\n".join(
        ["<!DOCTYPE html>", f"<html><head>{_GENERATOR}</head><body>", *lines, "</body></html>", ""]
    )
