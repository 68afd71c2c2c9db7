"""STAND-INS for what the simulated device cannot run, so that the kernels around it are reached.

Thrust's three sorts and hipRAND's generator are done by NumPy, on the device's memory. hipBLAS and
hipSPARSE only import. Anything else of those libraries raises the error of a missing library.
"""

import ctypes
import importlib.machinery
import math
import re
import sys
import types
from collections.abc import Callable, Sequence
from functools import partial

import numpy

_generators: list[numpy.random.Generator] = []


class Binding(types.ModuleType):
    """One of cupy_backends.cuda.libs. The functions whose names match `idle` do nothing."""

    def __init__(self, library: str, idle: str = "", **functions: Callable[..., object]) -> None:
        super().__init__(f"cupy_backends.cuda.libs.{library}")
        vars(self).update(functions, __spec__=importlib.machinery.ModuleSpec(self.__name__, None))
        self._library, self._idle = library.replace("cu", "libhip", 1), idle

    def __getattr__(self, name: str) -> object:
        if name.startswith("__"):
            raise AttributeError(name)
        if name.isupper():
            return 0
        return (lambda *arguments: 0) if re.fullmatch(self._idle, name) else self._refuse

    def _refuse(self, *arguments: object) -> None:
        raise ImportError(f"{self._library}: cannot open shared object file")


def _array(address: int, dtype: object, shape: Sequence[int]) -> numpy.ndarray:
    memory = (ctypes.c_char * (math.prod(shape) * numpy.dtype(dtype).itemsize)).from_address(address)
    return numpy.frombuffer(memory, dtype).reshape(shape)


def _sort(dtype: object, data: int, scratch: int, shape: Sequence[int]) -> None:
    _array(data, dtype, shape).sort(kind="stable")


def _argsort(dtype: object, indices: int, data: int, scratch: int, shape: Sequence[int]) -> None:
    _array(indices, numpy.intp, shape)[...] = _array(data, dtype, shape).argsort(kind="stable")


def _lexsort(dtype: object, indices: int, keys: int, count: int, length: int) -> None:
    _array(indices, numpy.intp, [length])[...] = numpy.lexsort(_array(keys, dtype, [count, length]))


def _create_generator(method: int) -> int:
    _generators.append(numpy.random.default_rng(0))
    return len(_generators) - 1


def _seed(generator: int, seed: int) -> None:
    _generators[generator] = numpy.random.default_rng(seed)


def _draw(distribution: str, dtype: str, generator: int, out: int, size: int, *parameters: float) -> None:
    _array(out, dtype, [size])[...] = getattr(_generators[generator], distribution)(*parameters, size=size)


def supply_libraries() -> None:
    """Call this before CuPy is imported."""
    random = Binding(
        "curand",
        idle="destroyGenerator|setGeneratorOffset|setStream",
        createGenerator=_create_generator,
        setPseudoRandomGeneratorSeed=_seed,
        generate=lambda *arguments: _draw("integers", "uint32", *arguments, 2**32),
        generateUniform=partial(_draw, "random", "float32"),
        generateUniformDouble=partial(_draw, "random", "float64"),
        generateNormal=partial(_draw, "normal", "float32"),
        generateNormalDouble=partial(_draw, "normal", "float64"),
        generateLogNormal=partial(_draw, "lognormal", "float32"),
        generateLogNormalDouble=partial(_draw, "lognormal", "float64"),
    )
    # Every sparse matrix makes a descriptor.
    for binding in (random, Binding("cusparse", idle="(create|destroy|set)Mat.*"), Binding("cublas")):
        sys.modules[binding.__name__] = binding


def supply_sorts() -> None:
    from cupy.cuda import thrust

    thrust.sort, thrust.argsort, thrust.lexsort = _sort, _argsort, _lexsort
