"""Makes the calls of calls.toml on the simulated device, and reports a digest of each one's values."""

import ast
import hashlib
import sys
import warnings
from collections.abc import Iterator

import cupy
import inputs
import journal
import numpy


def host_arrays(value: object) -> Iterator[numpy.ndarray]:
    if isinstance(value, cupy.ndarray):
        yield value.get()
    elif isinstance(value, numpy.ndarray | numpy.generic | int | float | complex):
        yield numpy.asarray(value)
    elif isinstance(value, tuple | list):
        for item in value:
            yield from host_arrays(item)
    elif isinstance(value, dict):
        yield from host_arrays(list(value.values()))
    elif type(value).__module__.startswith("cupyx."):
        # Such as a sparse matrix, a spline or a triangulation.
        yield from host_arrays([part for part in vars(value).values() if isinstance(part, cupy.ndarray)])


def digest_of_call(code: str) -> str:
    """Covers what the call returns and its inputs, which it may have changed."""
    inputs.made.clear()
    # CuPy 14.0 only prints an error from a reduction's kernel, and returns whatever the memory held.
    swallowed: list[BaseException] = []
    sys.unraisablehook = lambda unraisable: swallowed.append(unraisable.exc_value)
    cupy.random.seed(0)
    statements, names = ast.parse(code).body, dict(vars(inputs))
    last = statements.pop().value if isinstance(statements[-1], ast.Expr) else ast.Constant(None)
    exec("\n".join(map(ast.unparse, statements)), names)
    result = eval(ast.unparse(last), names)
    if swallowed:
        raise swallowed[0]
    digest = hashlib.sha256()
    for array in host_arrays([result, inputs.made]):
        digest.update(f"{array.dtype}{array.shape}".encode() + array.tobytes())
    return digest.hexdigest()[:12]


def main() -> None:
    warnings.simplefilter("ignore")
    # Without the pool, what a new array holds does not depend on the calls before it.
    cupy.cuda.set_allocator(None)
    for name, code in journal.TASK["calls"].items():
        if journal.is_pending(name):
            journal.begin(name)
            try:
                journal.finish(name, "passed", digest_of_call(code))
            except Exception as error:
                journal.finish(name, *journal.classify(f"{type(error).__name__}: {error}"))


if __name__ == "__main__":
    main()
