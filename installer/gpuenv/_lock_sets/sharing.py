"""Compares the pins of several targets, which are to have the same version of every package that they share."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from packaging.version import Version

from gpuenv._locks.pins import Lock, Pin
from gpuenv._locks.platform import Platform
from gpuenv._machine.vendors import Target, is_cupy
from gpuenv._resolve.cuda_wheels import is_of_toolkit


def is_shared(pin: Pin) -> bool:
    return pin.kind == "registry" and not (is_cupy(pin.name) or is_of_toolkit(pin.name))


def newest_shared(locks: Iterable[Lock]) -> list[Pin]:
    """Where the locks differ, one of them was upgraded, and the others are to follow. The first wins a tie."""
    newest: dict[str, list[Pin]] = {}
    for lock in locks:
        for name, pins in _shared_by_name(lock).items():
            if name not in newest or max(map(_version, pins)) > max(map(_version, newest[name])):
                newest[name] = pins
    return [pin for pins in newest.values() for pin in pins]


def older_of_differing(
    pins: Mapping[Target, Sequence[Pin]], platforms_of: Callable[[Target], Sequence[Platform]]
) -> Iterator[Pin]:
    """For each Python and processor on which two targets would get other versions of a package."""
    by_place: dict[tuple[str, str, str], list[Pin]] = {}
    for target, own in pins.items():
        for platform in platforms_of(target):
            for pin in own:
                if is_shared(pin) and pin.is_for(platform):
                    by_place.setdefault((pin.name, platform.python, platform.cpu), []).append(pin)
    for same_package in by_place.values():
        if len({pin.version for pin in same_package}) > 1:
            yield min(same_package, key=_version)


def not_followed(old: Lock, new: Lock, other: Lock) -> set[str]:
    """The packages that one lock has gained or lost, and the other has not."""
    before, after, held = (_shared_by_name(lock).keys() for lock in (old, new, other))
    return (after - before - held) | ((before - after) & held)


def _shared_by_name(lock: Lock) -> dict[str, list[Pin]]:
    pins: dict[str, list[Pin]] = {}
    for pin in filter(is_shared, lock.pins):
        pins.setdefault(pin.name, []).append(pin)
    return pins


def _version(pin: Pin) -> Version:
    return pin.version or Version("0")
