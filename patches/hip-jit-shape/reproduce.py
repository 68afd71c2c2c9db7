"""Exits 0 when a jit kernel unpacks a matrix's shape and strides. Needs a GPU, or the tests' simulated device."""

import cupy
import numpy
from cupyx import jit


@jit.rawkernel()
def describe(x, out):
    rows, columns = x.shape
    strides = x.strides
    out[0] = rows
    out[1] = columns
    out[2] = strides[0]
    out[3] = strides[1]
    out[4] = x[0][x.shape[1] - 1]


matrix, out = numpy.arange(15).reshape(3, 5), cupy.empty(5, dtype="int64")
describe((1,), (1,), (cupy.asarray(matrix), out))
numpy.testing.assert_array_equal(out.get(), [*matrix.shape, *matrix.strides, matrix[0, -1]])
