"""Reads, writes, applies and undoes unified diffs. An edit fits at its exact line, or it is an error."""

import difflib
import io
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

_HUNK_HEADER = re.compile(rb"@@ -(\d{1,9})(?:,(\d{1,9}))? \+\d{1,9}(?:,(\d{1,9}))? @@")


class DiffError(ValueError):
    """The diff is malformed, or does not fit the content."""


@dataclass(frozen=True, order=True)
class Edit:
    """Replaces `old` by `new` at a line of the unpatched file, counted from 0."""

    start: int
    old: tuple[bytes, ...]
    new: tuple[bytes, ...]


def parse_diff(diff: bytes) -> dict[str, tuple[Edit, ...]]:
    """The edits by path. Context is dropped, so that neighbouring patches compose; hashes guard instead."""
    lines = _lines(diff)
    files: dict[str, list[Edit]] = {}
    path, position = None, 0
    while position < len(lines):
        line = lines[position]
        position += 1
        if line.startswith(b"+++ "):
            path = line[4:].split(b"\t")[0].rstrip().decode(errors="replace").removeprefix("b/")
        elif line.startswith(b"@@"):
            header = _HUNK_HEADER.match(line)
            if header is None or path is None:
                raise DiffError(f"line {position} is not a hunk header under a file header")
            start, old_count, new_count = (int(number or 1) for number in header.groups())
            body, position = _hunk_body(lines, position, old_count, new_count)
            files.setdefault(path, []).extend(_edits(start - 1 if old_count else start, body))
    if not files:
        raise DiffError("it holds no hunk")
    return {path: tuple(edits) for path, edits in files.items()}


def make_diff(path: str, before: bytes, after: bytes) -> bytes:
    """Without context: the hashes in the manifest do its job."""
    names = (f"a/{path}".encode(), f"b/{path}".encode())
    lines = difflib.diff_bytes(difflib.unified_diff, _lines(before), _lines(after), *names, n=0)
    return b"".join(
        line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n" for line in lines
    )


def apply_edits(content: bytes, edits: Iterable[Edit]) -> bytes:
    lines, result, position = _lines(content), [], 0
    for edit in sorted(edits):
        if edit.start < position:
            raise DiffError(f"two edits overlap at line {edit.start + 1}")
        end = edit.start + len(edit.old)
        if end > len(lines) or tuple(lines[edit.start : end]) != edit.old:
            raise DiffError(f"line {edit.start + 1} is not what the diff expects")
        result += [*lines[position : edit.start], *edit.new]
        position = end
    return b"".join(result + lines[position:])


def undo_edits(content: bytes, edits: Iterable[Edit]) -> bytes:
    lines, result, position, shift = _lines(content), [], 0, 0
    for edit in sorted(edits):
        start = edit.start + shift
        end = start + len(edit.new)
        if start < position or end > len(lines) or tuple(lines[start:end]) != edit.new:
            raise DiffError(f"line {start + 1} is not what the diff wrote")
        result += [*lines[position:start], *edit.old]
        position, shift = end, shift + len(edit.new) - len(edit.old)
    return b"".join(result + lines[position:])


def _lines(content: bytes) -> list[bytes]:
    # bytes.splitlines would also split at a lone carriage return, and diff does not.
    return io.BytesIO(content).readlines()


def _hunk_body(lines: list[bytes], position: int, old: int, new: int) -> tuple[list[bytes], int]:
    body = []
    while old > 0 or new > 0:
        if position == len(lines):
            raise DiffError("it ends inside a hunk")
        # Editors strip the single space of an empty context line.
        line = b" \n" if lines[position] == b"\n" else lines[position]
        position += 1
        if not line.startswith(b"+"):
            old -= 1
        if not line.startswith(b"-"):
            new -= 1
        if line[:1] not in b" -+" or min(old, new) < 0:
            raise DiffError(f"line {position} does not belong to its hunk")
        if position < len(lines) and lines[position].startswith(b"\\"):
            line, position = line.removesuffix(b"\n"), position + 1
        elif not line.endswith(b"\n"):
            line += b"\n"
        body.append(line)
    return body, position


def _edits(start: int, body: list[bytes]) -> Iterator[Edit]:
    old: list[bytes] = []
    new: list[bytes] = []
    for line in [*body, b" "]:
        if line.startswith(b" "):
            if old or new:
                yield Edit(start, tuple(old), tuple(new))
            start, old, new = start + len(old) + 1, [], []
        else:
            (old if line.startswith(b"-") else new).append(line[1:])
