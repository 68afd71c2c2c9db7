"""Moves a virtual environment whose Python is gone onto another Python of the same minor version."""

from dataclasses import replace
from pathlib import Path

from packaging.specifiers import SpecifierSet

from gpuenv._catalog.catalog import Catalog
from gpuenv._change.clearing import Clearing
from gpuenv._environment.environment import Environment, sites_in
from gpuenv._environment.python import choose_python
from gpuenv._environment.receipt import usable_receipt, write_receipt
from gpuenv._environment.snapshot import Snapshot
from gpuenv._environment.venv_files import (
    VIRTUALENV_FILES,
    options_to_keep,
    own_files,
    read_config,
    read_settings,
)
from gpuenv._index.uv import Uv


def find_successor(uv: Uv, root: Path) -> Environment | None:
    """A scratch environment on a Python that can use the packages in `root`. Nothing is downloaded."""
    wanted = choose_python(
        uv, root, None, SpecifierSet(), dry_run=True, receipt=usable_receipt(root)
    ).environment
    return wanted if wanted and sites_in(root).keys() >= set(wanted.twin_at(root).sites) else None


def relink(uv: Uv, root: Path, successor: Environment, catalog: Catalog) -> None:
    """Only the environment's own files are written again; its packages stay. The caller holds its lock."""
    environment, receipt = successor.twin_at(root), usable_receipt(root)
    options = options_to_keep(receipt.venv_settings if receipt else read_config(root))
    own = own_files(root, successor, receipt.root if receipt else environment.real_root)
    clearing = Clearing(Snapshot(environment, catalog))
    clearing.learn(own)
    clearing.remove([*own, *(f"{environment.site}/{name}" for name in VIRTUALENV_FILES)])
    uv.create_venv(root, str(successor.base_python), *options)
    if receipt:
        renewed = replace(
            receipt, python=str(environment.python_version), venv_settings=read_settings(environment)
        )
        write_receipt(environment, renewed, {})
