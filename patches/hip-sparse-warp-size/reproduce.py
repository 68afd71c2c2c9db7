"""Exits 0 when `matrix[:, columns]` equals SciPy's. Needs a GPU, or the tests' simulated device."""

import cupy
import numpy
import scipy.sparse
from cupyx.scipy.sparse import csr_matrix

# Rows that fill no wave, half of one, just over one, and several.
random, dense = numpy.random.default_rng(0), numpy.zeros((7, 700))
for row, length in zip(dense, (0, 1, 32, 33, 65, 300, 700), strict=True):
    row[random.permutation(700)[:length]] = random.uniform(1, 9, length)
columns = random.integers(0, 700, 400)

matrix = csr_matrix(scipy.sparse.csr_matrix(dense))
numpy.testing.assert_array_equal(matrix[:, cupy.asarray(columns)].get().toarray(), dense[:, columns])
