"""Slurm's short form for many node names: n[01-64,70],login1."""

import itertools
import math
import re
from collections.abc import Iterable, Iterator

MAX_NODES = 1_000_000

_ENTRY = re.compile(r"(?:[^\s,\[\]]|\[[^\[\]]*\])+")
_SPAN = re.compile(r"([0-9]{1,9})(?:-([0-9]{1,9}))?")
_NUMBERED = re.compile(r"(.*?)([0-9]{1,9})")


def expand(text: str) -> list[str]:
    """Names are separated by commas or white space. Raises ValueError for what is not a list."""
    if _ENTRY.sub("", text).replace(",", "").strip():
        raise ValueError("its brackets do not pair up")
    names: list[str] = []
    for entry in _ENTRY.findall(text):
        pieces = re.split(r"\[([^\]]*)\]", entry)
        brackets = [[_span(span) for span in piece.split(",")] for piece in pieces[1::2]]
        count = math.prod(sum(len(numbers) for numbers, _ in spans) for spans in brackets)
        if len(names) + count > MAX_NODES:
            raise ValueError(f"it names more than {MAX_NODES:,} nodes")
        choices = ([f"{n:0{width}}" for numbers, width in spans for n in numbers] for spans in brackets)
        for chosen in itertools.product(*choices):
            pieces[1::2] = chosen
            names.append("".join(pieces))
    if not names:
        raise ValueError("it names no node")
    return list(dict.fromkeys(names))


def compress(names: Iterable[str]) -> str:
    """The inverse of `expand`, in a form that `sbatch --exclude` takes."""
    entries = []
    for prefix, group in itertools.groupby(map(_split, in_order(names)), key=lambda parts: parts[0]):
        numbers = [digits for _, digits in group]
        if not numbers[0]:
            entries.append(prefix + numbers.pop(0))
        if len(numbers) == 1:
            entries.append(prefix + numbers[0])
        elif numbers:
            entries.append(f"{prefix}[{','.join(_runs(numbers))}]")
    return ",".join(entries)


def in_order(names: Iterable[str]) -> tuple[str, ...]:
    """Each name once, with n2 before n10."""

    def key(name: str) -> tuple[str, int, str]:
        prefix, digits = _split(name)
        return prefix, len(digits), digits

    return tuple(sorted(set(names), key=key))


def _span(text: str) -> tuple[range, int]:
    match = _SPAN.fullmatch(text.strip())
    numbers = range(int(match[1]), int(match[2] or match[1]) + 1) if match else None
    if not (match and numbers):
        raise ValueError(f"expected a number or a rising range such as 01-64, not {text[:40]!r}")
    return numbers, len(match[1])


def _split(name: str) -> tuple[str, str]:
    match = _NUMBERED.fullmatch(name)
    return (match[1], match[2]) if match else (name, "")


def _runs(numbers: list[str]) -> Iterator[str]:
    first = last = numbers[0]
    for digits in (*numbers[1:], ""):
        if digits != f"{int(last) + 1:0{len(first)}}":
            yield first if first == last else f"{first}-{last}"
            first = digits
        last = digits
