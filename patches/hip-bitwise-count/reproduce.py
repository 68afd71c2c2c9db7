"""Exits 0 when bitwise_count equals NumPy's. Needs a GPU, or the tests' simulated device."""

import cupy
import numpy

for dtype in ("int8", "uint32", "int64"):
    x = numpy.frombuffer(bytes(range(256)), dtype)
    numpy.testing.assert_array_equal(cupy.bitwise_count(cupy.asarray(x)).get(), numpy.bitwise_count(x))
