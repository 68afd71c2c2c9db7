"""Exits 0 when random.choice draws without replacement. Needs a GPU, or the tests' simulated device."""

import sys

import cupy
import numpy

cupy.random.seed(0)
everything = cupy.random.choice(1000, 1000, replace=False).get()
numpy.testing.assert_array_equal(numpy.sort(everything), numpy.arange(1000))
# A random order leaves one number in its place, on average.
if (everything == numpy.arange(1000)).sum() > 10:
    sys.exit("the order is not random")
