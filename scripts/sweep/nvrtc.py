"""The part that compiles kernels with NVRTC. No kernel runs, but equal binaries compute equal values."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from environments import Builder
from outcomes import Comparison
from runner import WORKERS, Runner

# Whether NVRTC and its headers are only in NVIDIA's wheels, or also in a toolkit that the variables name.
LAYOUTS = ("wheels", "toolkit")


def make_toolkit(venv: Path) -> None:
    """The wheels' own libraries and headers, laid out as NVIDIA's installer lays them out."""
    for kind, name in (("lib", "lib64"), ("include", "include")):
        folder = venv / "toolkit" / name
        folder.mkdir(parents=True)
        for entry in venv.glob(f"lib/python3*/site-packages/nvidia/*/{kind}/*"):
            if not (folder / entry.name).exists():
                (folder / entry.name).symlink_to(entry)


def command(layout: str, venv: Path) -> Sequence[object]:
    # A PATH without nvcc keeps this machine's own toolkit out.
    variables = ["-u", "CUDA_HOME", "PATH=/usr/bin:/bin", "CUPY_CACHE_IN_MEMORY=1"]
    if layout == "toolkit":
        variables += [f"CUDA_PATH={venv}/toolkit", f"LD_LIBRARY_PATH={venv}/toolkit/lib64"]
    else:
        variables = ["-u", "CUDA_PATH", "-u", "LD_LIBRARY_PATH", *variables]
    return ("env", *variables, venv / "bin/python", WORKERS / "compile_for_cuda.py")


def compare_cuda(
    builder: Builder, runner: Runner, target: str, release: str, sample: int | None
) -> Iterator[Comparison]:
    task = {"sample": sample, "compiled": str(builder.cache / "compiled")}
    with builder.pair(target, release) as pair:
        make_toolkit(pair.unpatched)
        make_toolkit(pair.patched)
        for layout in LAYOUTS:
            yield runner.compare(pair, partial(command, layout), [task], f"{target} {release}", layout)
