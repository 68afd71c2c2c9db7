"""Exits 0 when kernels run although hipcc lists a copy of cuda_wrappers, as it does in a Spack view.

Needs hipcc, and a GPU or the tests' simulated device.
"""

import os
import re
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy

hipcc = shutil.which("hipcc") or "hipcc"
listing = subprocess.run(
    [hipcc, "-x", "hip", "-E", "-v", os.devnull], capture_output=True, text=True, check=True
)
resources = re.search(r"^ (/.*)/include/cuda_wrappers$", listing.stderr, re.MULTILINE)[1]

with tempfile.TemporaryDirectory() as folder:
    # A view has folders of its own, with a link for each file.
    view = shutil.copytree(
        resources, f"{folder}/clang", copy_function=os.symlink, ignore_dangling_symlinks=True
    )
    launcher = Path(folder, "hipcc")
    launcher.write_text(f'#!/bin/sh\nexec {shlex.join([hipcc, "-resource-dir", view])} "$@"\n')
    launcher.chmod(0o755)
    os.environ.setdefault("ROCM_HOME", str(Path(hipcc).resolve().parents[1]))
    os.environ.update(PATH=f"{folder}:{os.environ['PATH']}", CUPY_CACHE_DIR=f"{folder}/kernels")

    import cupy

    x = numpy.arange(8)
    # Only clang's wrapper of <new> has this operator for the device.
    construct = cupy.ElementwiseKernel("T x", "T y", "new (&y) T(x)", "construct", preamble="#include <new>")
    numpy.testing.assert_array_equal(construct(cupy.asarray(x)).get(), x)
    # Clang wraps this header in the same way.
    cupy.RawKernel('#include <stdint.h>\nextern "C" __global__ void k(uint8_t *) {}', "k").compile()
