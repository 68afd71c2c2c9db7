"""Exits 0 when these functions equal SciPy's for real input. Needs a GPU, or the tests' simulated device."""

import cupy
import numpy
import scipy.special
from cupyx.scipy import special

x, m = numpy.geomspace(0.01, 60, 200), numpy.linspace(0, 0.99, 200)
ARGUMENTS = {
    "digamma": [numpy.concatenate([x, -x - 0.3])],
    "sici": [x],
    "shichi": [x],
    "ellipkinc": [x, m],
    "ellipeinc": [x, m],
    "wright_bessel": [2 * m, x[::-1] / 10, x],
}

for name, arguments in ARGUMENTS.items():
    result = cupy.asarray(getattr(special, name)(*map(cupy.asarray, arguments))).get()
    numpy.testing.assert_allclose(result, getattr(scipy.special, name)(*arguments), rtol=1e-10, err_msg=name)
