"""Remembers the original of every file that gpuenv patched.

With it, a patch that has since changed in its catalog can still be taken out. A record is found by
the hash of the file's present bytes, so it says nothing about a file that anybody else has touched.
"""

import base64
import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from gpuenv._support.fields import parse_json
from gpuenv._support.files import replace_files
from gpuenv._support.hashing import sha256
from gpuenv._support.records import REQUIRED, load
from gpuenv._support.text import decoded
from gpuenv.errors import InputError


@dataclass(frozen=True, kw_only=True)
class Written:
    """A file as gpuenv patched it, with its original bytes."""

    path: str
    after: str
    pristine: Annotated[bytes, base64.b64decode]
    patches: Annotated[frozenset[str], REQUIRED]


@dataclass(frozen=True)
class Ledger:
    """The folder `.gpuenv/patched/`, with one record for each patched file."""

    state: Path

    def records(self, distribution: str) -> list[Written]:
        return list(filter(None, map(_read, sorted(self._folder(distribution).glob("*.json")))))

    def add(self, distribution: str, records: Iterable[Written]) -> None:
        for record in records:
            document = {"path": record.path, "after": record.after, "patches": sorted(record.patches)}
            document |= {
                "before": sha256(record.pristine),
                "pristine": base64.b64encode(record.pristine).decode(),
            }
            self._folder(distribution).mkdir(parents=True, exist_ok=True)
            replace_files(
                {self._file(distribution, record.path, record.after): json.dumps(document).encode()}
            )

    def forget(self, distribution: str, path: str, after: str) -> None:
        self._file(distribution, path, after).unlink(missing_ok=True)

    def _folder(self, distribution: str) -> Path:
        return self.state / "patched" / distribution

    def _file(self, distribution: str, path: str, after: str) -> Path:
        return self._folder(distribution) / f"{sha256(f'{path} {after}'.encode())[7:39]}.json"


def _read(file: Path) -> Written | None:
    """A damaged record is as good as none: its file then counts as a conflict."""
    try:
        document = parse_json(decoded(file.read_bytes(), file), file)
        record = load(Written, document)
    except (OSError, InputError):
        return None
    return record if sha256(record.pristine) == document.data.get("before") else None
