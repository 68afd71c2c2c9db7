"""The RECORD file of an installed distribution."""

import base64
import binascii
import csv
import io
from collections.abc import Iterable, Mapping
from typing import NamedTuple


class Row(NamedTuple):
    """One line of RECORD."""

    path: str
    hash: str  # `sha256:<hex>` or another algorithm's; empty where RECORD has none
    size: str = ""


def parse_record(content: bytes) -> tuple[Row, ...]:
    """Raises ValueError for a RECORD that is empty or cut short."""
    try:
        rows = [row for row in csv.reader(io.StringIO(_decode(content), newline="")) if row]
    except csv.Error as error:
        raise ValueError(str(error)) from error
    if not rows or any(len(row) != 3 or "\0" in row[0] for row in rows):
        raise ValueError("it is empty or has a malformed line")
    return tuple(Row(path, _to_hex(recorded), size) for path, recorded, size in rows)


def update_record(content: bytes, files: Mapping[str, tuple[str, int]]) -> bytes:
    """Give files a new hash and size, and keep every other byte."""
    lines = io.StringIO(_decode(content), newline="").readlines()
    for index, line in enumerate(lines):
        path = next(csv.reader([line]))[0] if line.startswith('"') else line.partition(",")[0]
        if path in files:
            digest, size = files[path]
            ending = line[len(line.rstrip("\r\n")) :]
            lines[index] = f"{line.rsplit(',', 2)[0]},{_to_base64(digest)},{size}{ending}"
    return "".join(lines).encode(errors="surrogateescape")


def format_record(rows: Iterable[Row]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(
        (row.path, _to_base64(row.hash), row.size) for row in rows
    )
    return text.getvalue().encode()


def _to_base64(digest: str) -> str:
    algorithm, _, hexadecimal = digest.partition(":")
    encoded = base64.urlsafe_b64encode(bytes.fromhex(hexadecimal)).rstrip(b"=").decode()
    return f"{algorithm}={encoded}" if digest else ""


def _decode(content: bytes) -> str:
    return content.decode(errors="surrogateescape")


def _to_hex(recorded: str) -> str:
    if not recorded:
        return ""
    algorithm, _, value = recorded.partition("=")
    # Some build tools write hexadecimal, against the specification.
    if algorithm == "sha256" and len(value) == 64:
        return f"sha256:{value.lower()}"
    return f"{algorithm}:{binascii.a2b_base64(value.replace('-', '+').replace('_', '/') + '==').hex()}"
