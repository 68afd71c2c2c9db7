"""Exits 0 when a block runs under profile(). Needs a GPU, or the tests' simulated device."""

import sys

from cupy.cuda.runtime import CUDARuntimeError
from cupyx.profiler import profile

try:
    with profile():
        pass
except CUDARuntimeError as error:
    sys.exit(f"profile() raised {error}")
