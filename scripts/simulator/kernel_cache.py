"""Remembers the compilers' answers between runs.

CuPy's own cache forgets failures and templates, and its key holds the environment's path. This one is keyed
on what the compiler reads, so releases and patch states share every kernel that they have in common.
"""

import contextlib
import functools
import hashlib
import os
import pickle
import re
import shutil
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

import cupy
from cupy.cuda import compiler

INCLUDE = re.compile(r'^\s*#\s*include\s*[<"]([^>"]+)[>"]', re.MULTILINE)
COMPILERS = re.compile(r"/\S*/lib(?:hiprtc|amd_comgr|nvrtc)\.so\S*")


@functools.cache
def _read(header: str) -> tuple[str, set[str]]:
    content = Path(header).read_bytes()
    return hashlib.sha256(content).hexdigest(), set(INCLUDE.findall(content.decode(errors="replace")))


@functools.cache
def _find(name: str, folders: tuple[str, ...]) -> list[str]:
    paths = (os.path.normpath(os.path.join(folder, name)) for folder in folders)
    return list(filter(os.path.isfile, paths))


@functools.cache
def _headers(names: tuple[str, ...], folders: tuple[str, ...]) -> list[tuple[str, str]]:
    """Every header in these folders that these includes can reach, with its hash."""
    found = {}
    pending = [header for name in names for header in _find(name, folders)]
    while pending:
        header = pending.pop()
        if header not in found:
            found[header], includes = _read(header)
            for name in includes:
                pending += _find(name, (os.path.dirname(header),)) + _find(name, folders)
    return sorted(found.items())


@functools.cache
def _toolchain() -> list[object]:
    compiler._get_nvrtc_version()  # loads the compiler
    libraries = sorted(set(COMPILERS.findall(Path("/proc/self/maps").read_text())))
    # A Spack view changes only what hipcc answers, and that reaches hipRTC through the options.
    layout = os.environ.get("GPUENV_LAB_LAYOUT", "").replace("spack", "debian")
    settings = (layout, os.environ.get("HIPRTC_COMPILE_OPTIONS_APPEND"))
    return [*((library, os.stat(library).st_mtime) for library in libraries), *settings]


@contextlib.contextmanager
def _clock_stopped() -> Iterator[None]:
    """A slow compile is not a hang, or a cold cache would change the sweep's results."""
    left, _ = signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, left)


def _remembered(folder: Path, key: object, work: Callable[[], object]) -> object:
    entry = folder / hashlib.sha256(repr((_toolchain(), key)).replace(sys.prefix, "").encode()).hexdigest()
    if not entry.exists():
        with _clock_stopped():
            answer = work()
        draft = entry.with_suffix(f".{threading.get_native_id()}")
        draft.write_bytes(pickle.dumps(answer))
        draft.replace(entry)
    return pickle.loads(entry.read_bytes())


def _compiled(
    folder: Path, compile_now: Callable[[], object], source: str, options: tuple[str, ...], mode: object
) -> object:
    def binary_or_log() -> object:
        try:
            return compile_now()
        except compiler.CompileException as error:
            # A compiler that was killed says nothing about the kernel.
            if "error" not in error.get_message() or "unable to execute command" in error.get_message():
                raise
            return error.get_message()

    # The system's headers belong to the toolchain.
    folders = tuple(option[2:] for option in options if option.startswith(f"-I{sys.prefix}"))
    with _clock_stopped():
        headers = _headers(tuple(INCLUDE.findall(source)), folders)
    answer = _remembered(folder, (source, options, mode, headers), binary_or_log)
    if isinstance(answer, str):
        raise compiler.CompileException(answer, source, "kernel", options)
    return answer


def install(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    real_rtc, real_hipcc = compiler._NVRTCProgram.compile, compiler.compile_using_hipcc
    real_listing = getattr(cupy._environment, "_get_hipcc_include_dirs", None)

    def rtc(program, options=(), log_stream=None):
        mode = (program.method, sorted(program.name_expressions or ()))
        return _compiled(folder, lambda: real_rtc(program, options, log_stream), program.src, options, mode)

    def hipcc(source, options, arch, log_stream=None):
        # hipcc asks the real driver for the GPU, and would otherwise fall back to an old one.
        options = (*options, *os.environ["HIPRTC_COMPILE_OPTIONS_APPEND"].split())
        return _compiled(
            folder,
            lambda: real_hipcc(source, options, arch, log_stream),
            source,
            options,
            shutil.which("hipcc"),
        )

    compiler._NVRTCProgram.compile, compiler.compile_using_hipcc = rtc, hipcc
    # This slow call only feeds the key of CuPy's own cache.
    compiler._preprocess_hipcc = lambda source, options: ""
    if real_listing:
        cupy._environment._get_hipcc_include_dirs = lambda: _remembered(
            folder, (cupy.__version__, shutil.which("hipcc")), real_listing
        )
