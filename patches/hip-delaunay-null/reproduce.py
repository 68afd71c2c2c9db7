"""Exits 0 when a Delaunay triangulation equals SciPy's. Needs a GPU, or the tests' simulated device."""

import cupy
import numpy
import scipy.spatial
from cupyx.scipy.spatial import Delaunay
from cupyx.scipy.spatial.delaunay_2d._kernels import DELAUNAY_MODULE

DELAUNAY_MODULE.compile()

# Points in general position have only one such triangulation.
points = numpy.random.default_rng(0).random((100, 2))
result, expected = Delaunay(cupy.asarray(points)).simplices.get(), scipy.spatial.Delaunay(points).simplices
numpy.testing.assert_equal(sorted(map(sorted, result.tolist())), sorted(map(sorted, expected.tolist())))
