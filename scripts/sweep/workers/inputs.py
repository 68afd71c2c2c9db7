"""The names that calls.toml may use. Inputs are copied from the host, so that they need no kernel."""

import importlib

import cupy as cp
import jit_kernels
import numpy as np


class _Submodules:
    """Imports on use, so that a module that does not load costs only its own calls."""

    def __init__(self, package):
        self._package = package

    def __getattr__(self, name):
        return importlib.import_module(f"{self._package}.{name}")


cupyx = importlib.import_module("cupyx")
scipy = _Submodules("cupyx.scipy")
extras = _Submodules("cupyx")
# The inputs of the present call, whose values count as part of its result.
made = []


def _on_device(array):
    made.append(cp.asarray(array))
    return made[-1]


def rand(*shape, dtype="d"):
    """Values from 1 to 9; by default enough of them that CuPy takes its multi-block paths."""
    return _on_device(np.random.default_rng(len(made)).uniform(1, 9, shape or 4096).astype(dtype))


def ints(*shape):
    return rand(*shape, dtype="l")


def mask(*shape):
    return _on_device(np.random.default_rng(0).random(shape or 4096) < 0.5)


def grid(size=64):
    return _on_device(np.linspace(0, 1, size))


def image(dtype="d"):
    return rand(64, 64, dtype=dtype)


def sparse(layout="csr"):
    """A 64 by 64 matrix with two entries in each row or column."""
    indices = np.sort(np.stack([np.arange(64), (np.arange(64) + 7) % 64], axis=1)).ravel().astype("i")
    parts = (rand(128), cp.asarray(indices), cp.asarray(np.arange(0, 129, 2, dtype="i")))
    matrix = getattr(scipy.sparse, f"{layout}_matrix")(parts, shape=(64, 64))
    matrix.has_canonical_format = True
    return matrix


def launch(name, *arguments):
    extras.jit.rawkernel()(getattr(jit_kernels, name))((1,), (64,), arguments)
