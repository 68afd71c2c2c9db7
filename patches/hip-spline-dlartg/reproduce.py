"""Exits 0 when a least-squares spline equals SciPy's. Needs a GPU, or the tests' simulated device."""

import cupy
import numpy
import scipy.interpolate
from cupyx.scipy.interpolate import make_lsq_spline
from cupyx.scipy.interpolate._bspline2 import QR_MODULE

QR_MODULE.get_function("qr_reduce")

x = numpy.linspace(0, 1, 50)
data = (x, numpy.sin(6 * x), numpy.array([0, 0, 0, 0, 0.3, 0.6, 1, 1, 1, 1]))
result = make_lsq_spline(*map(cupy.asarray, data), k=3, check_finite=False, method="qr")
numpy.testing.assert_allclose(result.c.get(), scipy.interpolate.make_lsq_spline(*data, k=3).c, rtol=1e-10)
