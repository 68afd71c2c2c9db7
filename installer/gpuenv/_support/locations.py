"""Paths as callers of the API give them, and the URLs or paths that locks hold."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import unquote, urlsplit

from packaging.utils import parse_wheel_filename

StrPath = str | os.PathLike[str]


def as_path(path: StrPath | None) -> Path | None:
    return None if path is None else Path(path)


def as_paths(paths: Sequence[StrPath]) -> tuple[Path, ...]:
    """One path in place of a list counts as a list of one, and not as a list of its letters."""
    return (Path(paths),) if isinstance(paths, str | os.PathLike) else tuple(map(Path, paths))


def as_texts(texts: Sequence[str]) -> tuple[str, ...]:
    return (texts,) if isinstance(texts, str) else tuple(texts)


def is_lasting(path: Path) -> bool:
    """Unlike a pipe, it can be read again by a later run."""
    return (
        (path.is_file() or path.is_dir())
        and not path.is_relative_to("/dev/fd")
        and path != Path("/dev/stdin")
    )


def is_url(location: str) -> bool:
    return "://" in location


def absolute(location: str, folder: Path) -> str:
    """Raises ValueError for what can be neither."""
    if not location or "\0" in location:
        raise ValueError("expected a URL or a path")
    if is_url(location):
        try:
            urlsplit(location).port  # noqa: B018 - reading it validates the URL
        except ValueError:
            # Its own message would quote a part of the password.
            raise ValueError(
                "the URL is not valid; in a password, write / as %2F, # as %23 and ? as %3F"
            ) from None
        return location
    return os.path.abspath(folder / location)


def as_url(location: str) -> str:
    """In a requirements file, a # or a space would end a plain path."""
    return Path(location).as_uri() if os.path.isabs(location) and "${" not in location else location


def with_absolute_path(requirement: str) -> str:
    """A requirement that means the same from any folder."""
    local = re.fullmatch(
        r"(-e\s+|[\w.-]+\s*@\s*)?(\.[^[]*|[^[:@;]+/[^[]*|[^[:@;]+\.whl)(\[.*\])?", requirement
    )
    if local and os.path.exists(local[2]):
        return f"{local[1] or ''}{as_url(os.path.abspath(local[2]))}{local[3] or ''}"
    return requirement


def local_path(location: str) -> Path | None:
    if location.startswith("file://"):
        return Path(unquote(urlsplit(location).path))
    return None if is_url(location) else Path(location)


def filename_of(location: str) -> str:
    """Raises ValueError for a wheel whose name is malformed."""
    name = os.path.basename(unquote(urlsplit(location).path) if is_url(location) else location)
    if name.endswith(".whl"):
        parse_wheel_filename(name)
    return name
