"""Text from outside: reading it as people save it, and making it safe to show."""

import io
import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import IO

from gpuenv.errors import bad_input

MAX_FILE_BYTES = 64 * 2**20

_PIECE = 2**18
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def read_at_most(file: IO[bytes], limit: int) -> bytes:
    """In pieces, because `file.read(limit)` reserves the whole limit however small the file is."""
    data = io.BytesIO()
    while piece := file.read(min(_PIECE, limit - data.tell())):
        data.write(piece)
    return data.getvalue()


def read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            data = read_at_most(file, MAX_FILE_BYTES + 1)
    except OSError as error:
        raise bad_input(f"cannot read {path}: {error.strerror}") from error
    if len(data) > MAX_FILE_BYTES:
        raise bad_input(f"{path} is larger than the limit of {MAX_FILE_BYTES >> 20} MiB")
    return data


def read_text(path: Path) -> str:
    return decoded(read_bytes(path), path)


def decoded(data: bytes, path: Path | str) -> str:
    """UTF-8, UTF-16 or UTF-32, with or without a byte order mark, and with any line endings."""
    try:
        return io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data)).read()
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise bad_input(f"{path}: line {line} is not UTF-8 or UTF-16 text", fix="save it as UTF-8") from error


def printable(text: str) -> str:
    """Escape what a terminal would obey and not show."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def is_true(value: str) -> bool:
    """As uv reads a switch in a variable."""
    return value.lower() in ("1", "true", "yes", "on", "y", "t")


def last_lines(text: str, count: int = 12) -> tuple[str, ...]:
    return tuple(line.rstrip()[:500] for line in text.splitlines() if line.strip())[-count:]


def some_of(items: Iterable[str], count: int = 8) -> tuple[str, ...]:
    listed = tuple(items)
    return listed if len(listed) <= count else (*listed[:count], f"and {len(listed) - count} more")


def counted(count: int, noun: str) -> str:
    plural = "es" if noun.endswith("ch") else "s"
    return f"{count:,} {noun}{'' if count == 1 else plural}"
