"""Exits 0 when byteswap equals NumPy's. Needs a GPU, or the tests' simulated device."""

import cupy
import numpy

for dtype in ("int16", "float32", "uint64", "complex64"):
    x = numpy.frombuffer(bytes(range(256)), dtype)
    numpy.testing.assert_equal(cupy.asarray(x).byteswap().get().tobytes(), x.byteswap().tobytes())
