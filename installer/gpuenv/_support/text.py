"""Text from outside: reading it as people save it, and making it safe to show."""

import codecs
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


def decoded(data: bytes, path: Path | str, *, errors: str = "strict", newline: str | None = None) -> str:
    """UTF-8, UTF-16 or UTF-32, with or without a byte order mark. `errors` and `newline` are as for `open`."""
    try:
        return io.TextIOWrapper(io.BytesIO(data), encoding_of(data), errors, newline).read()
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise bad_input(f"{path}: line {line} is not UTF-8 or UTF-16 text", fix="save it as UTF-8") from error


def encoding_of(data: bytes) -> str:
    """The name of a codec, from the first four bytes."""
    return json.detect_encoding(data)


def encoded_like(original: bytes, text: str) -> bytes:
    """For writing a user's file back, with the encoding and the byte order mark that it had."""
    encoding = encoding_of(original)
    # Left to itself, Python writes the mark and the text in this machine's byte order.
    if original.startswith((codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)):
        encoding, text = f"{encoding}-be", f"\ufeff{text}"
    return text.encode(encoding, "surrogateescape")


def require_utf8(data: bytes, path: Path) -> None:
    """For a file that uv must read where it lies."""
    if not (encoding := encoding_of(data)).startswith("utf-8"):
        raise bad_input(f"{path} is in {encoding.upper()}, which uv cannot read", fix="save it as UTF-8")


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
