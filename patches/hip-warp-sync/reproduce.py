"""Exits 0 when scans and mask indexing equal NumPy. Needs a GPU, or the tests' simulated device."""

import cupy
import numpy

# Around one wave of 64 lanes, around one block of 512 elements, and over many blocks.
for length in (63, 64, 65, 511, 512, 513, 5000):
    host = numpy.random.default_rng(length).integers(-500, 1000, length)
    values = cupy.asarray(host)
    numpy.testing.assert_array_equal(values[values > 0].get(), host[host > 0])
    numpy.testing.assert_array_equal(values.cumsum().get(), host.cumsum())

# Dropping the masks must not break the header behind bfloat16 arrays and hipCUB.
cupy.ElementwiseKernel("T x", "T y", "y = x", "copy", preamble="#include <hip/hip_bf16.h>")(values)
