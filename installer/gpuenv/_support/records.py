"""Reads gpuenv's own formats into the dataclasses that declare them. Errors name the file and the key's path.

    @dataclass(frozen=True)
    class Row:
        hash: Annotated[str, parse_sha256]  # a parser takes the text, and raises ValueError
        versions: Annotated[tuple[Version, ...], NOT_EMPTY]  # a class such as Version is its own parser
        note: str = ""

A field's type is str, int, bool, a Literal of words, a dataclass, a class that is made from text, or a tuple, list,
frozenset, dict or `| None` of those. A key that is missing or null gives the field's default, or else None or an
empty collection where the type has one. A rule between fields goes in a method `check_loaded(self, table)`.
"""

from dataclasses import MISSING, dataclass, fields, is_dataclass
from functools import cache
from types import NoneType
from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin, get_type_hints

from gpuenv._support.fields import Table
from gpuenv._support.hashing import parse_sha256

T = TypeVar("T")

REQUIRED = object()  # a file must give the key, although the field could do without
NOT_EMPTY = object()  # a list must have an item
Sha256 = Annotated[str, parse_sha256]


@dataclass(frozen=True)
class _Field:
    name: str
    hint: Any
    has_default: bool
    is_optional: bool
    is_required: bool


def load(kind: type[T], table: Table, /, *, by_hand: bool = False, schema: int = 0, **given: object) -> T:
    """`given` are the fields that do not come from the table, and `schema` is the newest that a whole file may have.

    In a file that people write `by_hand`, keys have dashes, and an unknown one is a mistake.
    In one that gpuenv writes, it is passed over, because a later release may have added it.
    """
    if schema:
        table.require_schema(schema)
    keys = {
        field.name.replace("_", "-") if by_hand else field.name: field
        for field in _fields_of(kind)  # type: ignore[arg-type]  # mypy takes no class for hashable
        if field.name not in given
    }
    if by_hand:
        table.allow_only(*(["schema"] if schema else []), *keys)
    for key, field in keys.items():
        if table.data.get(key) is not None:
            given[field.name] = _value(table, key, field.hint, by_hand)
        elif field.is_required:
            raise table.error(key, "is missing")
        elif field.is_optional and key in table.data:
            given[field.name] = None
        elif not field.has_default:
            given[field.name] = _value(table, key, field.hint, by_hand)
    record = kind(**given)
    if check := getattr(record, "check_loaded", None):
        check(table)
    return record


@cache
def _fields_of(kind: Any) -> list[_Field]:
    hints = get_type_hints(kind, include_extras=True)
    return [
        _Field(
            field.name,
            hints[field.name],
            has_default=field.default is not MISSING or field.default_factory is not MISSING,
            is_optional=NoneType in get_args(hints[field.name]),
            is_required=REQUIRED in get_args(hints[field.name]),
        )
        for field in fields(kind)
    ]


def _value(table: Table, key: str, hint: Any, by_hand: bool) -> Any:
    if hint in (str, int, bool):
        return table.get(key, hint)
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is Annotated:
        parse = next(filter(callable, arguments[1:]), None)
        value = table.parsed(key, parse) if parse else _value(table, key, arguments[0], by_hand)
        if NOT_EMPTY in arguments and not value:
            raise table.error(key, "needs at least one item")
        return value
    if NoneType in arguments:
        (other,) = (each for each in arguments if each is not NoneType)
        return None if table.data.get(key) is None else _value(table, key, other, by_hand)
    if origin is Literal:
        return table.one_of(key, arguments)
    if origin in (tuple, list, frozenset):
        items = table.listed(key)
        return origin(_value(items, name, arguments[0], by_hand) for name in items.data)
    if origin is dict:
        members = table.nested(key)
        return {name: _value(members, name, arguments[1], by_hand) for name in members.data}
    if isinstance(hint, type) and is_dataclass(hint):
        return load(hint, table.table(key), by_hand=by_hand)
    return table.parsed(key, hint)


def lowercase(text: str) -> str:
    return text.strip().lower()
