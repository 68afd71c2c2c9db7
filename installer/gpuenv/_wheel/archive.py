"""Reads a wheel's archive, refusing what is unsafe, and writes a copy with some members renamed or replaced."""

import io
import stat
import struct
import zipfile
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import BinaryIO

from gpuenv._locks.allow import MAX_UNPACKED_BYTES
from gpuenv.errors import InputError, bad_input

MAX_MEMBERS = 40_000
MAX_EDITED_BYTES = 16 * 2**20
_CHUNK_BYTES = 2**20
_LOCAL_HEADER = struct.Struct("<4s22xHH")  # its signature, and the lengths of the name and the extra field
_UNIX = 3


class WheelArchive:
    """A wheel whose members all have plain names, and sizes within the limits."""

    def __init__(self, path: Path, filename: str) -> None:
        self.path, self.filename = path, filename
        try:
            with zipfile.ZipFile(path) as archive:
                listed = archive.infolist()
        except (zipfile.BadZipFile, ValueError, NotImplementedError) as error:
            raise self.refusal(f"it is not a zip archive ({error})") from error
        if len(listed) > MAX_MEMBERS:
            raise self.refusal(f"it has {len(listed):,} members, and the limit is {MAX_MEMBERS:,}")
        if sum(member.file_size for member in listed) > MAX_UNPACKED_BYTES:
            raise self.refusal(f"it unpacks to more than the limit of {MAX_UNPACKED_BYTES >> 30} GiB")
        if sum(member.compress_size for member in listed) > path.stat().st_size:
            raise self.refusal("its members overlap")
        self.members: dict[str, zipfile.ZipInfo] = {}
        for member in listed:
            if problem := self._objection(member):
                raise self.refusal(f"its member {member.orig_filename!r} {problem}")
            if not member.is_dir():
                self.members[member.filename] = member

    def refusal(self, reason: str) -> InputError:
        return bad_input(f"{self.filename} cannot be patched: {reason}")

    def read(self, name: str) -> bytes:
        member = self.members.get(name)
        if member is None:
            raise self.refusal(f"it has no {name}")
        if member.file_size > MAX_EDITED_BYTES:
            raise self.refusal(
                f"{name} is larger than the limit of {MAX_EDITED_BYTES >> 20} MiB for a file to change"
            )
        packed = io.BytesIO()
        with self.path.open("rb") as source:
            self._copy_packed(member, source, packed)
        content = packed.getvalue()
        try:
            if member.compress_type == zipfile.ZIP_DEFLATED:
                content = zlib.decompressobj(-zlib.MAX_WBITS).decompress(content, member.file_size + 1)
        except zlib.error as error:
            raise self.refusal(f"{name} is damaged") from error
        if (len(content), zlib.crc32(content)) != (member.file_size, member.CRC):
            raise self.refusal(f"{name} is damaged")
        return content

    def write_copy(
        self, output: BinaryIO, rename: Callable[[str], str | None], contents: Mapping[str, bytes]
    ) -> None:
        """`rename` gives None for a member to drop. `contents` replaces or adds members, by their new names.

        New content is not compressed, since each zlib gives other bytes. With the fixed dates and modes, the
        copy then depends on nothing but the arguments.
        """
        pending = dict(contents)
        with self.path.open("rb") as source, zipfile.ZipFile(output, "w") as copy:
            for old_name, member in self.members.items():
                if (name := rename(old_name)) is None:
                    continue
                entry = _entry(name, is_program=bool(member.external_attr >> 16 & 0o111))
                if name in pending:
                    copy.writestr(entry, pending.pop(name))
                    continue
                entry.compress_type, entry.CRC = member.compress_type, member.CRC
                entry.compress_size, entry.file_size = member.compress_size, member.file_size
                # zipfile cannot take bytes that are compressed already, so this does what its writer would.
                entry.header_offset = output.tell()
                output.write(
                    entry.FileHeader(max(entry.file_size, entry.compress_size) > zipfile.ZIP64_LIMIT)
                )
                self._copy_packed(member, source, output)
                copy.filelist.append(entry)
                copy.start_dir = output.tell()
            for name, content in pending.items():
                copy.writestr(_entry(name, is_program=False), content)

    def _objection(self, member: zipfile.ZipInfo) -> str | None:
        name = member.orig_filename
        if {"", ".", ".."} & set(name.removesuffix("/").split("/")) or "\\" in name or not name.isprintable():
            return "is not a plain relative path"
        if stat.S_IFMT(member.external_attr >> 16) not in (0, stat.S_IFREG, stat.S_IFDIR):
            return "is a link or a special file"
        if member.flag_bits & 1 or member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            return "is encrypted, or compressed in a way that installers may not read"
        if member.compress_size > member.file_size * 2 + _CHUNK_BYTES:
            return "is damaged"
        return "is there twice" if name in self.members else None

    def _copy_packed(self, member: zipfile.ZipInfo, source: BinaryIO, output: BinaryIO) -> None:
        source.seek(max(member.header_offset, 0))
        signature, *lengths = _LOCAL_HEADER.unpack(source.read(_LOCAL_HEADER.size).ljust(_LOCAL_HEADER.size))
        source.seek(sum(lengths), io.SEEK_CUR)
        left = member.compress_size
        while left and (chunk := source.read(min(left, _CHUNK_BYTES))):
            left -= output.write(chunk)
        if left or signature != b"PK\3\4":
            raise self.refusal(f"{member.filename} is damaged")


def _entry(name: str, *, is_program: bool) -> zipfile.ZipInfo:
    entry = zipfile.ZipInfo(name)
    entry.create_system, entry.external_attr = _UNIX, (stat.S_IFREG | (0o755 if is_program else 0o644)) << 16
    return entry
