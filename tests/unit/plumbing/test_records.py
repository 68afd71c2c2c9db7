"""The loader of gpuenv's own formats."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal

import pytest
from packaging.version import Version

from gpuenv._support.fields import Table
from gpuenv._support.records import NOT_EMPTY, REQUIRED, load
from gpuenv.errors import InputError, NewerFormatError


@dataclass(frozen=True, kw_only=True)
class Part:
    kind: Literal["plain", "odd"] = "plain"
    fixed_in: Version | None
    size: int = 0

    def check_loaded(self, table):
        if self.kind == "odd" and self.size % 2 == 0:
            raise table.error("size", "is even")


@dataclass(frozen=True, kw_only=True)
class Whole:
    name: Annotated[str, str.upper, REQUIRED] = "unnamed"
    parts: Annotated[tuple[Part, ...], NOT_EMPTY]
    tags: frozenset[str]
    counts: dict[str, list[int]] = field(default_factory=dict)
    note: str | None = "none given"
    used: bool = True


def whole(changes, **options):
    return load(Whole, Table({"name": "a", "parts": [{}]} | changes, Path("file")), **options)


def test_each_type_is_read():
    parts = [{"kind": " Odd", "fixed_in": "1.0", "size": 3}]
    assert whole({"parts": parts, "tags": ["x"], "counts": {"y": [1]}, "note": "z", "used": False}) == Whole(
        name="A",
        parts=(Part(kind="odd", fixed_in=Version("1"), size=3),),
        tags=frozenset("x"),
        counts={"y": [1]},
        note="z",
        used=False,
    )


def test_what_a_missing_key_and_a_null_give():
    assert whole({}) == Whole(name="A", parts=(Part(fixed_in=None),), tags=frozenset())
    nulls = whole(dict.fromkeys(["tags", "counts", "note", "used"]))
    assert (nulls.tags, nulls.counts, nulls.note, nulls.used) == (frozenset(), {}, None, True)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"name": None}, "name: is missing"),
        ({"parts": []}, "parts: needs at least one item"),
        ({"parts": None}, "parts: needs at least one item"),
        ({"parts": {}}, "parts: expected a list"),
        ({"parts": [{}, None]}, "parts[1]: is missing"),
        ({"parts": [{}, {"fixed_in": "soon"}]}, "parts[1].fixed_in: 'soon': Invalid version"),
        ({"parts": [{"kind": "even"}]}, "parts[0].kind: expected one of plain, odd"),
        ({"parts": [{"kind": "odd"}]}, "parts[0].size: is even"),
        ({"counts": {"y": [1, True]}}, "counts.y[1]: expected a whole number"),
        ({"used": 1}, "used: expected true or false"),
    ],
)
def test_an_error_names_the_file_and_the_path_of_the_key(changes, message):
    with pytest.raises(InputError) as raised:
        whole(changes)
    assert str(raised.value).startswith(f"file: {message}")


def test_only_a_file_written_by_hand_has_dashes_and_no_unknown_keys():
    dashed = {"schema": 1, "parts": [{"fixed-in": "2"}]}
    assert whole(dashed).parts[0].fixed_in is None
    assert whole(dashed, by_hand=True, schema=1).parts[0].fixed_in == Version("2")
    with pytest.raises(InputError, match=r"parts\[0\].fixed_in: is not a known key"):
        whole({"parts": [{"fixed_in": "2"}]}, by_hand=True)


def test_a_given_field_is_no_key():
    assert whole({"used": "not read"}, used=False).used is False
    with pytest.raises(InputError, match="used: is not a known key"):
        whole({"used": True}, by_hand=True, used=False)


def test_a_newer_schema_is_reported_before_anything_else():
    with pytest.raises(NewerFormatError):
        whole({"schema": 2, "new": 1, "name": 1}, by_hand=True, schema=1)
