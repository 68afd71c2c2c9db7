"""Causes that only a log shows, from a running program: error codes, kernels that do not compile, and misuse."""

import re
from collections.abc import Iterator
from itertools import islice

from gpuenv._diagnosis.argument_symptoms import TO_DEVICE, TO_HOST
from gpuenv._diagnosis.causes import (
    RUN_DIAGNOSE,
    Cause,
    Reading,
    Sign,
    cause_named,
    registry,
    signs_for,
    squash,
)
from gpuenv._diagnosis.error_lookup import LATER_STATUSES, MESSAGES, PREFIXES, codes_in, meaning_of
from gpuenv._diagnosis.excerpt import CUPY_PACKAGES, Excerpt
from gpuenv._diagnosis.log_kernels import compile_errors
from gpuenv._diagnosis.program_symptoms import SPAWN

_UNNAMED_STATUS = re.compile(r"\.(cu[a-z]+|nccl)\.\w+Error\.__init__\W*\Z")


def _error_codes(cause: Cause, excerpt: Excerpt) -> Iterator[Reading]:
    for line in excerpt.lines_with(*PREFIXES, *MESSAGES):
        for code in codes_in(line.text):
            meaning = meaning_of(*code.groups())
            if meaning is None or meaning.finding == _COMPILE_FAILED.id:
                continue
            if meaning.same_as:
                # HIP's codes have signs of their own, and those that speak of NVIDIA do not fit.
                if not code[0].lower().startswith("hip"):
                    signs = (match for row in registry() for match in row.search_log(squash(meaning.same_as)))
                    yield from ((line, found) for _, found in islice(signs, 1))
                elif code[0] == "hipErrorInsufficientDriver":
                    yield (
                        line,
                        cause.found(
                            f"{code[0]}: HIP found no driver that is new enough. AMD's driver is missing or too old",
                            fix=RUN_DIAGNOSE,
                        ),
                    )
            else:
                detail = f"{code[0]}: {meaning.causes}" if meaning.finding == cause.id else meaning.causes
                row = cause_named(meaning.finding)
                yield line, row.shown(detail or row.explanation, fix=meaning.advice)
    yield from _unnamed_statuses(cause, excerpt)


def _unnamed_statuses(cause: Cause, excerpt: Excerpt) -> Iterator[Reading]:
    """CuPy raises KeyError when it looks up a status that is newer than itself."""
    for line in excerpt.lines_with("KeyError: "):
        number = re.search(r"KeyError: (\d{1,5})\s*$", line.text)
        if number and (raised := _UNNAMED_STATUS.search(excerpt.before(line))):
            library, prefix = raised[1], f"{raised[1].upper()}_STATUS_"
            detail = f"{library} failed with status {number[1]}, which this CuPy has no name for"
            name = LATER_STATUSES.get((library, int(number[1])))
            if name and (meaning := meaning_of(prefix, name)):
                yield (
                    line,
                    cause.found(f"{detail}. It is {prefix}{name}: {meaning.causes}", fix=meaning.advice),
                )
            else:
                yield line, cause.found(detail, fix=f"look it up in {library}'s manual, or upgrade CuPy")


def _unimplemented(cause: Cause, excerpt: Excerpt) -> Iterator[Reading]:
    for line in excerpt.lines_with("NotImplementedError"):
        if excerpt.raiser(line) in CUPY_PACKAGES:
            yield line, cause.found()


_COMPILE_FAILED = Cause(
    "compile-failed",
    "a kernel does not compile: {}",
    f"read the compiler's message after `CompileException`, and {RUN_DIAGNOSE}",
    in_log=compile_errors,
)
CAUSES = (
    Cause(
        "out-of-memory",
        "the GPU ran out of memory. The program needs more than is free, or another process or library holds it",
        "use smaller arrays, batches or dtypes; "
        "or delete arrays that you no longer need, and call cupy.get_default_memory_pool().free_all_blocks(); "
        "if the arrays are small, see with nvidia-smi or rocm-smi what else uses the GPU",
        signs=signs_for(
            "",
            "memory.OutOfMemoryError",
            "Out of memory allocating",
            "out of memory to allocate",
            "CUDA out of memory",
            "std::bad_alloc: out_of_memory",
        ),
    ),
    Cause(
        "gpu-error",
        "{}",
        "check the indices, sizes and dtypes of the last kernel; to see which that is, set HIP_LAUNCH_BLOCKING=1",
        signs=(Sign("Memory access fault by GPU", "a kernel on an AMD GPU used memory that is not its own"),),
        in_log=_error_codes,
    ),
    Cause(
        "not-implemented",
        "CuPy does not support this function, or these arguments of it",
        "try the newest CuPy; or call NumPy or SciPy on cupy.asnumpy(array)",
        in_log=_unimplemented,
    ),
    _COMPILE_FAILED,
    Cause(
        "wrong-array",
        "{}",
        signs=(
            *signs_for(
                "something tried to turn a CuPy array into a NumPy array. Usually it was passed to code that uses "
                "NumPy, or was assigned into a NumPy array; otherwise a list of CuPy arrays was passed as one array",
                "Implicit conversion to a NumPy array is not allowed",
                "Implicit conversion to a host NumPy array",
                advice="to stay on the GPU, make the other array a CuPy array too, with cupy.asarray; "
                f"or {TO_HOST}; if you have a list of CuPy arrays, join them with cupy.stack",
            ),
            *signs_for(
                "a NumPy array was given to CuPy, which needs its arrays on the GPU",
                "Unsupported type <class 'numpy.ndarray'>",
                "Unsupported type <type 'numpy.ndarray'>",
                "core.ndarray, got numpy.ndarray",
                "_ndarray_base, got numpy.ndarray",
                "non-scalar numpy.ndarray cannot be used for fill",
                advice=TO_DEVICE,
            ),
            *signs_for(
                "the code expects a CuPy array, and has something else. Usually that is a NumPy array",
                "Only cupy arrays can be",
                "'numpy.ndarray' object has no attribute '__cuda_array_interface__'",
                "'memoryview' object has no attribute 'ptr'",
                "'numpy.ndarray' object has no attribute 'get'",
                "'numpy.ndarray' object has no attribute 'toDlpack'",
                advice=TO_DEVICE,
            ),
            Sign(
                "Unsupported type <class",
                "CuPy was given a {0}, where it needs a CuPy array or a number",
                pattern=r"Unsupported type <class '(?!numpy\.ndarray)([\w.]{1,60})'>",
                advice=TO_DEVICE,
            ),
            Sign(
                "ndarray' object has no attribute",
                "the code uses `.{0}`, which this CuPy's arrays lack. Usually it expects another kind of array or another CuPy",
                pattern=r"'cupy[\w.]{0,20}\.ndarray' object has no attribute '(\w{1,60})'",
                advice=f"{TO_HOST}; or upgrade CuPy and that code",
            ),
            Sign(
                "Unsupported dtype",
                "CuPy has only arrays of numbers and booleans, and was given objects or text. Lists of unequal length also give objects",
                pattern=r"ValueError: Unsupported dtype (?:object|[<|][US])",
                advice="convert the data to a numeric dtype first",
            ),
            *signs_for(
                "the array is on another GPU than the current one",
                "Array device must be same as the current device",
                "Peer access is unavailable between",
                advice="do the work under `with array.device:`, or copy the array with cupy.asarray",
            ),
        ),
    ),
    Cause(
        "worker-start",
        "a worker process cannot use the GPU, because {}",
        SPAWN,
        signs=(
            Sign("Cannot re-initialize CUDA in forked", "it was forked after its parent had used the GPU"),
            Sign("CUDA initialized before forking", "it was forked after its parent had used the GPU"),
            Sign("has finished its bootstrapping phase", "the script starts workers again in each worker"),
        ),
    ),
    # The tables of symptoms word these.
    *(
        Cause(name, "{}")
        for name in (
            "frozen-program",
            "index-overflow",
            "wrong-argument",
            "probable-bug",
            "crashed",
            "exit-error",
        )
    ),
)
