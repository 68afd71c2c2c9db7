"""Exits 0 when these functions equal SciPy's for complex input. Needs a GPU, or the tests' simulated device."""

import cupy
import numpy
import scipy.special
from cupyx.scipy import special

# Each function switches between series, recurrences and asymptotic forms as |z| grows.
radii, angles = numpy.geomspace(0.01, 60, 40), numpy.linspace(-3.1, 3.1, 15)
z = numpy.outer(radii, numpy.exp(1j * angles))

for branch in (0, -1, 2):
    result = special.lambertw(cupy.asarray(z), branch).get()
    numpy.testing.assert_allclose(result, scipy.special.lambertw(z, branch), rtol=1e-10)
for name, dtype, tolerance in (("digamma", "D", 1e-10), ("sici", "D", 1e-10), ("shichi", "F", 1e-5)):
    result = cupy.asarray(getattr(special, name)(cupy.asarray(z.astype(dtype)))).get()
    expected = getattr(scipy.special, name)(z.astype(dtype))
    numpy.testing.assert_allclose(result, expected, rtol=tolerance, err_msg=name)
