"""Reads what a log shows about an install: a resolver's conflict, a library that does not load, and conda."""

import re
from collections import Counter
from collections.abc import Iterator

from gpuenv._diagnosis.causes import RUN_DIAGNOSE, RUN_FIX, Cause, Reading, Sign, cause_named, signs_for
from gpuenv._diagnosis.excerpt import CUPY_PACKAGES, Excerpt, Line
from gpuenv._diagnosis.library_names import identify_symbol
from gpuenv._diagnosis.log_requirers import ONE_CUPY
from gpuenv._support.secrets import redact_foreign

NOT_LOADED = "the program could not load"
NO_BUILTINS = "NVRTC, the compiler that CuPy uses, could not load its builtins"
_RESOLVERS = {
    "pip": ("ResolutionImpossible", "have conflicting dependencies"),
    "uv": ("No solution found when resolving",),
    "conda": (
        "UnsatisfiableError",
        "Could not solve for environment specs",
        "PackagesNotFoundError",
        "ResolvePackageNotFound",
    ),
    "Poetry": ("version solving failed",),
}
_REASON = re.compile(
    r"depends on|requires?\b|requested|nothing provides|no wheels|no version of|not found in"
)
_WANTED = re.compile(r"(?:depends\s+on|requires?|requested)\s+([a-z][\w.-]*\w)")
_UNMET = re.compile(r"(cupy[\w-]* \S+) (?:requires|has requirement) (\S+), but you(?:'ll)? have (\S+ \S+)")
# Not the optional modules, which a build can leave out.
_OWN_IMPORT = re.compile(
    r"cannot import name '?(?!cudnn|nccl|cutensor|cusparselt|cub\b|thrust|jitify|nvtx)\w+'?(?:\s*$| from (?:partially \w+ module )?'cupy)"
    r"|partially initialized module 'cupy[\w.]*' has no"
)
_HALF_IMPORTED = re.compile(r"partially initialized module 'cupy.*-packages[/\\]+cupy")
# The first is a library's name that is no name at all.
_BAD_BINARY = re.compile(
    r"ImportError: (?![\w./+-]{3,}:|.*\.so).*: cannot open shared object|ELF load command|unsupported version \d+ of Ver"
    r"|cannot read file data|not a valid Win32 application"
)
_BY_NAME = "install a wheel such as cupy-cuda12x by name, in place of cupy-wheel"
_MIXED = (
    "Usually the files of two releases are mixed, or a package was built for another CuPy. Otherwise CuPy is "
    "incomplete or was never built, or was imported again in one process after an upgrade or a failure"
)
_OLDER_COPY = "usually the toolkit is older than the package, or PyTorch or conda brought an older copy that was loaded first"
_ONE_CUDA = (
    "install CuPy, PyTorch and the toolkit for one version of CUDA; "
    "if the versions agree, install the toolkit's latest update, and try without LD_LIBRARY_PATH; or change the order of the imports"
)
_UNLISTED_DLL = re.compile(r"([\w.-]{1,60}\.dll) -> not found", re.IGNORECASE)
# CuPy lists these too, and imports without them.
_OPTIONAL_DLL = re.compile(r"cutensor|cudnn|nccl|cusparselt|nvtoolsext", re.IGNORECASE)
_OWN_BINDING = re.compile(r"while importing (?:runtime|cublas|cufft|curand|cusolver|cusparse|nvrtc):")
_SYMBOL = re.compile(
    r"([\w.+-]{1,100}\.so[\d.]*): (?:undefined symbol: (\w+)|symbol (\w+),? version \S+ not defined)"
)


def _conflicts(cause: Cause, excerpt: Excerpt) -> Iterator[Reading]:
    for resolver, phrases in _RESOLVERS.items():
        if line := next(excerpt.lines_with(*phrases), None):
            text = excerpt.around(line)
            reasons = dict.fromkeys(
                redact_foreign(" ".join(r.split()))[:300] for r in text.splitlines() if _REASON.search(r)
            )
            contested = [name for name, count in Counter(_WANTED.findall(text)).items() if count > 1]
            facts, fix = list(reasons)[:6], ""
            if resolver == "conda" and re.search(
                r"^\s*- .*cupy|cupy.* does not exist|__cuda", text, re.MULTILINE
            ):
                fix = (
                    "take CuPy from the channel conda-forge, with a cuda-version that the driver supports, and loosen "
                    "its version; on a machine with no GPU, set CONDA_OVERRIDE_CUDA; on macOS, leave CuPy out"
                )
            is_about_numpy = "numpy" in contested or (
                resolver == "conda" and re.search(r"require\s+numpy", text)
            )
            if is_about_numpy and "cupy" in text:
                fix = (
                    "use CuPy 13.6.0, which works with NumPy 1 and 2; "
                    "if a pin or an extra holds CuPy at another release, remove it"
                )
                facts.append(
                    "they disagree about NumPy: CuPy before 13.2 needs NumPy 1, and CuPy 14 needs NumPy 2"
                )
            yield line, cause.found(resolver, facts, fix=fix)


def unmet_requirements(cause: Cause, excerpt: Excerpt) -> Iterator[Reading]:
    for line in excerpt.lines_with(", but you have ", ", but you'll have "):
        if unmet := _UNMET.search(line.text):
            detail = "{} needs {}, and {} is installed".format(*unmet.groups())
            yield line, cause.found(detail, fix=f"install '{unmet[2]}', or another release of CuPy")


def undefined_symbols(cause: Cause, excerpt: Excerpt) -> Iterator[Reading]:
    for line in excerpt.lines_with("undefined symbol", " not defined in file"):
        if match := _SYMBOL.search(line.text):
            symbol, facts, fix = match[2] or match[3], [], cause.signs[0].advice
            if owner := identify_symbol(symbol):
                facts = [
                    f"{symbol} belongs to {owner.name}, and {match[1]} was probably built against another version than the loaded one"
                ]
                fix = (
                    owner.advice
                    or f"use the version of {owner.name} that {match[1]} was built for; {RUN_DIAGNOSE}"
                )
                if owner.platform == "CUDA":
                    facts.append(_OLDER_COPY)
                    fix = f"{_ONE_CUDA}; {RUN_DIAGNOSE}"
            yield line, cause.found(cause.signs[0].detail.format(match[1]), facts, fix=fix)


def unnamed_dlls(cause: Cause, excerpt: Excerpt) -> Iterator[Reading]:
    listed = {
        match[1]: line
        for line in excerpt.lines_with(" -> not found")
        for match in _UNLISTED_DLL.finditer(line.text)
        if not _OPTIONAL_DLL.match(match[1])
    }
    if listed:
        # The driver's DLL comes first, and then those whose names show the version of CUDA.
        first = min(listed, key=lambda name: (name != "nvcuda.dll", not name.startswith(("cudart", "nvrtc"))))
        others = [name for name in listed if name != first]
        facts = [f"these are missing too: {', '.join(others)}"] if others else []
        fix = "install that DLL and put its folder on PATH; for MSVCP or VCRUNTIME, install Microsoft's Visual C++ runtime"
        yield listed[first], cause.found(first, facts, fix=fix)
        return
    for line in excerpt.lines_with("DLL load failed"):
        if _BAD_BINARY.search(line.text):
            continue
        is_named = "cupy" in excerpt.around(line).lower() or _OWN_BINDING.search(line.text)
        if is_named and (excerpt.raiser(line) or "cupy").startswith("cupy"):
            facts = [
                "usually the CUDA toolkit is absent, is of another version than the CuPy wheel, or is not on CUDA_PATH",
                "otherwise PyTorch has loaded another version, or the driver or "
                "Microsoft's C++ runtime is missing",
            ]
            fix = "install the toolkit that the wheel is named after, such as CUDA 12 for cupy-cuda12x, and set CUDA_PATH to it"
            fix += "; if nvidia-smi does not work, install NVIDIA's driver first"
            fix += "; if you use PyTorch, install it for the same CUDA, or import CuPy before it"
            yield line, cause.shown("Windows could not load a DLL that CuPy needs", facts, fix=fix)


def failed_activations(cause: Cause, excerpt: Excerpt) -> Iterator[Reading]:
    phrases = ("before 'conda activate'", "configured to use 'conda activate'", "KeyError: 'CONDA_PREFIX'")
    for line in excerpt.lines_with(*phrases, "conda: command not found"):
        fix = (
            "in a job script, run `. CONDA_FOLDER/etc/profile.d/conda.sh` before `conda activate`; "
            + RUN_DIAGNOSE
        )
        yield line, cause.found(fix=fix)


def _lost_toolkit(cause: Cause, excerpt: Excerpt) -> Iterator[Reading]:
    for line in excerpt.lines_with("FileNotFoundError: [WinError"):
        if "_setup_win32_dll_directory" in excerpt.before(line):
            yield line, cause.found("CUDA_PATH, or the nvcc on PATH, leads to a folder that has no `bin`")
    for line in excerpt.lines_with(".h: No such file"):
        if header := re.search(r"\b((?:cuda|cublas|nvrtc)\w*\.h): No such", line.text):
            fix = f"{cause.advice}; with conda's toolkit, set CUDA_PATH=$CONDA_PREFIX/targets/x86_64-linux"
            yield line, cause.found(f"a compiler needs its header {header[1]}", fix=fix)


def fails_inside_cupy(excerpt: Excerpt, line: Line) -> bool:
    """Whether CuPy cannot import a part of itself."""
    if not _OWN_IMPORT.search(line.text) or re.search(r"\bcupy\.py\b", excerpt.before(line) + line.text):
        return False
    if "name 'core' from" in line.text and "-packages" not in line.text:
        return False  # a checkout that is not built
    return excerpt.raiser(line) in CUPY_PACKAGES or bool(_HALF_IMPORTED.search(line.text))


def _broken_imports(cause: Cause, excerpt: Excerpt) -> Iterator[Reading]:
    for line in excerpt.lines_with("cannot import name", "partially initialized module 'cupy"):
        if fails_inside_cupy(excerpt, line):
            yield line, cause.shown(f"CuPy could not import a part of itself. {_MIXED}")
    for line in excerpt.lines_with("ImportError: "):
        if _BAD_BINARY.search(line.text) and excerpt.raiser(line) in CUPY_PACKAGES:
            detail = (
                "the loader rejects a compiled module of CuPy, or a library that it loads. Usually the file is "
                "corrupt; otherwise it is for another processor"
            )
            fix = "install CuPy again with pip's --force-reinstall --no-cache-dir; if that does not help, try another release"
            yield line, cause_named("files-damaged").shown(detail, fix=fix)


CAUSES = (
    Cause(
        "toolkit-not-found",
        "the CUDA toolkit was not found: {}",
        "install the toolkit, and set CUDA_PATH to its top folder, the one that holds `bin`",
        signs=signs_for(
            "the package cupy-wheel needs it to choose a CuPy",
            "[cupy-wheel] Failed to open",
            "Unable to detect NVIDIA CUDA or AMD ROCm",
            advice=_BY_NAME,
        ),
        in_log=_lost_toolkit,
    ),
    Cause(
        "mixed-extensions",
        f"a compiled module does not fit the CuPy that it loaded. {_MIXED}",
        f"restart Python or the notebook's kernel; if it still fails, {ONE_CUPY}; {RUN_FIX}",
        signs=(
            Sign("size changed, may", pattern=r"Error: cupy[\w.]{1,80} size changed, may"),
            Sign("has the wrong size", pattern=r"Error: cupy[\w.]{1,80} has the wrong size"),
            Sign(
                "has wrong signature", pattern=r"C (?:function|variable) cupy[\w.]{1,100} has wrong signature"
            ),
            Sign("does not export expected C", pattern=r"Error: cupy[\w.]{1,80} does not export expected C"),
        ),
        in_log=_broken_imports,
    ),
    Cause(
        "helper-build",
        "pip could not build {}",
        signs=(
            *signs_for(
                "fastrlock, which CuPy needs. Usually it has no wheel for this Python, and a C compiler is missing",
                "Failed building wheel for fastrlock",
                "Building wheel for fastrlock (setup.py) ... error",
                "Failed to build `fastrlock",
                advice="upgrade pip, setuptools and wheel; then use a Python that has a wheel of it, or install a C compiler",
            ),
            *signs_for(
                "cupy-wheel, a package that only chooses a CuPy",
                "Failed building wheel for cupy-wheel",
                "Failed building wheel for cupy_wheel",
                advice=_BY_NAME,
            ),
        ),
    ),
    Cause(
        "install-conflict",
        "{} found no set of packages that meets all the requirements. They contradict each other, or one does not "
        "exist for this Python and system",
        "loosen or remove one of the requirements above; or start from a new environment",
        in_log=_conflicts,
    ),
)
