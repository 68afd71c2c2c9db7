"""The conditions of a defect, also where a catalog holds a copy of it from before defects stated any."""

from functools import cache

from gpuenv._catalog.catalog import SHIPPED, Catalog, read_catalogs
from gpuenv._catalog.defects import Conditions, Defect


def conditions_in(catalog: Catalog, defect: Defect) -> Conditions:
    """A bundle of 0.2 carries such copies, and they replace the shipped defects."""
    if defect.conditions != Conditions() or catalog.roots == (SHIPPED,):
        return defect.conditions
    return _shipped().get(defect.id, defect.conditions)


@cache
def _shipped() -> dict[str, Conditions]:
    catalog = read_catalogs([SHIPPED])
    return {defect.id: defect.conditions for defect in (*catalog.patches, *catalog.advisories)}
