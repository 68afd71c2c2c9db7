"""Exits 0 when kernels run although hipRTC has no clang headers of its own. Needs a GPU, or the tests' simulated device."""

import cupy
import numpy
from cupy.cuda import compiler

# Leaves hipRTC as it is where ROCm lies in one tree, whatever the layout here.
compile_module = compiler._compile_module_with_cache
compiler._compile_module_with_cache = lambda source, options, *rest, **more: compile_module(
    source, (*options, "-resource-dir=/nonexistent"), *rest, **more
)

x = numpy.arange(8)
numpy.testing.assert_array_equal((cupy.asarray(x) * 2).get(), x * 2)
# Only clang's wrapper of <new> has this operator for the device.
construct = cupy.ElementwiseKernel("T x", "T y", "new (&y) T(x)", "construct", preamble="#include <new>")
numpy.testing.assert_array_equal(construct(cupy.asarray(x)).get(), x)
