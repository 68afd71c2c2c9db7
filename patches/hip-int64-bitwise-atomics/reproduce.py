"""Exits 0 when the bitwise `at` methods equal NumPy's for int64. Needs a GPU, or the tests' simulated device."""

import cupy
import numpy

random = numpy.random.default_rng(0)
start, operands = (random.integers(-(2**63), 2**63, size) for size in (100, 300))
places = random.integers(0, 100, 300)

for name in ("bitwise_or", "bitwise_and", "bitwise_xor"):
    result, expected = cupy.asarray(start), start.copy()
    getattr(cupy, name).at(result, cupy.asarray(places), cupy.asarray(operands))
    getattr(numpy, name).at(expected, places, operands)
    numpy.testing.assert_array_equal(result.get(), expected, err_msg=name)
