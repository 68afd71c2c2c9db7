"""Reads a log of any size in pieces, without what terminals, pytest and CI put around its lines, and sets its warnings apart."""

import codecs
import contextlib
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from gpuenv._support.text import encoding_of
from gpuenv.errors import bad_input

MAX_LOG_BYTES = 2**31
_PIECE = 2**18
_COMPRESSED = (b"\x1f\x8b", b"PK\x03\x04", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"BZh9")
# A paste can keep the escape character, show it as ^[ or a symbol, or lose it.
_COLOUR = re.compile(r"(?:\x1b|\^\[|\u241b)\[[0-9;?]{0,40}[A-Za-z]|\[[0-9;]{1,40}m")
_PREFIXES = re.compile(
    r"^(?:[ \t]{0,8}(?:"
    r"\[?(?:\d{4}-\d\d-\d\d[T ])?\d\d:\d\d:\d\d(?:[.,]\d{1,9})?(?:Z|[+-]\d\d:?\d\d)?\]?(?: \d\d[OE][ +])?"  # a timestamp
    r"|#\d{1,4} \d{1,5}\.\d{1,3} "  # an image build's step
    r"|\[rank\d{1,6}\]:"
    r"|\(\w{1,40} pid=\d{1,8}(?:, ip=[\d.]{7,15})?\) "  # a worker of Ray or vLLM
    r"|(?:ERROR|WARNING|INFO) \d\d-\d\d \d\d:\d\d:\d\d \[?[\w.]{1,60}:\d{1,5}\] "  # vLLM
    r"|\[!\]"  # ComfyUI
    r"|E(?=  |$)"  # pytest
    r")){1,4}",
    re.MULTILINE,
)
_FRAMES = re.compile("[\u2500-\u257f\u25b6\u00d7\ufeff]")
_LONGEST = 2000  # a longer line is probably a whole log that lost its line ends
_CLUE = re.compile(r"Warning: |dso_loader\.cc|Reason: |library could not be loaded|Error\('")
# Python's warnings, CuPy's warning about an optional library, and a row of cupy.show_config().
_ASIDE = re.compile(
    r"\wWarning: |^\s*Reason: \w+Error \(|^\s*\w+ library could not be loaded\.|^\s*\w[\w ]{1,30} Version +: "
)
# A warning that was only printed starts with its place.
_RAISED = re.compile(r"\s*(?:Deprecation|Future)Warning: ")
# IPython shows some lines around each call, which did not run.
_NEIGHBOUR = re.compile(r"^ {2,8}\d{1,5} {2,}\S.{0,300}$", re.MULTILINE)


def read_log(path: Path) -> Iterator[str]:
    """Clean pieces that end with a line, wherever lines are shorter than a piece. `-` is standard input."""
    too_large = bad_input(
        f"the log is larger than the limit of {MAX_LOG_BYTES >> 30} GiB", fix="pass its end: tail -c 100M"
    )
    with _opened(path) as file:
        if os.fstat(file.fileno()).st_size > MAX_LOG_BYTES:
            raise too_large
        data, pending, size = file.read(_PIECE), "", 0
        if data.startswith(_COMPRESSED):
            raise bad_input(
                "the log is compressed", fix="unpack it, or pipe it in: zcat FILE | gpuenv diagnose --log -"
            )
        decoder = codecs.getincrementaldecoder(encoding_of(data))(errors="replace")
        while data:
            if (size := size + len(data)) > MAX_LOG_BYTES:
                raise too_large
            text = pending + decoder.decode(data)
            end = text.rfind("\n") + 1 or len(text)
            pending = text[end:]
            yield clean(text[:end])
            data = file.read(_PIECE)
        yield clean(pending)


def clean(text: str) -> str:
    lines = _COLOUR.sub("", text).replace("\r\n", "\n").replace("\r", "\n")
    return _PREFIXES.sub("", lines if lines.isascii() else _FRAMES.sub(" ", lines))


def split_asides(text: str) -> tuple[str, str]:
    """The text without its warnings, and those warnings."""
    if "--> " in text:
        text = _NEIGHBOUR.sub("", text)
    kept, asides, taken, seen = [], [], 0, 0
    while clue := _CLUE.search(text, seen):
        start = text.rfind("\n", seen, clue.start()) + 1 or seen
        seen = text.find("\n", clue.end()) + 1 or len(text)
        line = text[start:seen]
        # TensorFlow reports every library that it does without.
        is_tensorflow = "dso_loader.cc" in line
        is_error = "Traceback" in line or _RAISED.match(line)
        if len(line) <= _LONGEST and not is_error and (is_tensorflow or _ASIDE.search(line)):
            kept.append(text[taken:start])
            taken = seen
            if not is_tensorflow:
                asides.append(line)
    return "".join((*kept, text[taken:])), "".join(dict.fromkeys(asides))


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[BinaryIO]:
    if str(path) == "-":
        if sys.stdin is None:
            raise bad_input("--log -: standard input is closed")
        yield sys.stdin.buffer
        return
    try:
        file = path.open("rb")
    except OSError as error:
        raise bad_input(f"cannot read {path}: {error.strerror}") from error
    with file:
        yield file
