"""Exits 0 when fused lambdas equal NumPy. Needs a GPU, or the tests' simulated device."""

import cupy
import numpy

x = numpy.arange(700.0)
# An elementwise function, and one that only CuPy's newer fusion can trace.
for function in (lambda x: x * x + 1, lambda x: x[::-1] - x * 3):
    numpy.testing.assert_array_equal(cupy.fuse(function)(cupy.asarray(x)).get(), function(x))
