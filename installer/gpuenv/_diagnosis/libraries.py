"""Causes in shared libraries: one is missing, off the loader's path, hidden by another, or of the wrong version."""

import os
import re
import shlex
from collections.abc import Iterator

from gpuenv._checks.outcome import Outcome
from gpuenv._diagnosis.causes import Case, Cause, Diagnosis, Remedy, text_of
from gpuenv._diagnosis.patches import patch_against
from gpuenv._diagnosis.surroundings import ENVIRONMENT, LOADER_PATH, SYSTEM, Library
from gpuenv._logs.matcher import first_in_check
from gpuenv._machine.rocm_wheels import UNPACK, lacks_headers, library_folders, unpacks_on_use
from gpuenv._machine.vendors import AMD, NVIDIA, targets_of
from gpuenv._support.text import some_of

# The rules need the whole path, which can hold spaces, so this is not a row of `findings`.
_UNFIT = re.compile(
    r"(/[^:\n]*?\.so[\w.]*): (version `\S+' not found|undefined symbol: \w+|file too short|invalid ELF header|wrong ELF class)"
)
# The extra of `cuda-toolkit` that brings each library.
_EXTRAS = {
    "libnvrtc": "nvrtc,cudart",
    "libnvrtc-builtins": "nvrtc,cudart",
    "libcublasLt": "cublas",
    "libnvJitLink": "nvjitlink",
    **{f"lib{name}": name for name in ("cudart", "cublas", "cufft", "curand", "cusolver", "cusparse")},
}


def library_not_found(failure: Outcome) -> str | None:
    """The library that the loader could not find. It has no version if any of several would have done."""
    if (seen := first_in_check(text_of(failure), "library-not-found")) is None:
        return None
    return f"{_stem(seen['library'])}.so" if "other_library" in seen else seen["library"]


def cuda_wheels(case: Case, extras: str, version: str = "") -> tuple[Remedy | None, str]:
    """How parts of the CUDA toolkit come into the environment: the remedy, and the fix to print."""
    evidence = case.evidence
    if case.cupy.installer == "conda":
        return None, evidence.conda_command("install", "cupy")
    if evidence.target is None:
        toolkit = f"CUDA {case.imported.build_major}" if case.imported.build_major else "CUDA"
        return None, f"load the {toolkit} toolkit that this CuPy was built with"
    requirement = f"cuda-toolkit[{extras}]=={version or evidence.target.major}.*"
    return Remedy(require=(requirement,)), evidence.add_command(requirement)


def _stem(library: str) -> str:
    return os.path.basename(library).partition(".so")[0]


def _wanted_library(case: Case, failure: Outcome) -> str | None:
    library, target = library_not_found(failure), case.evidence.target
    return f"{library}.{target.major}" if library == "libnvrtc.so" and target else library


def _rocm_wheels_not_loaded(cause: Cause, case: Case, failure: Outcome) -> Iterator[Diagnosis]:
    evidence, library = case.evidence, library_not_found(failure)
    copies = [folder / library for folder in library_folders(evidence.machine.rocm) if library]
    copy = next((path for path in copies if path.exists()), None)
    if copy and (patch := patch_against(cause.id, evidence, "needed")):
        detail = f"{case.cupy} does not look without the patch {patch}"
        yield cause.found(detail, [f"it needs {copy}"], fix=evidence.patch_command(patch))


def _rocm_wheels_lack_headers(cause: Cause, case: Case, failure: Outcome) -> Iterator[Diagnosis]:
    environment = case.evidence.environment
    if not (lacks_headers(case.evidence.machine.rocm) and "' file not found" in text_of(failure)):
        return
    if unpacks_on_use(environment.sites):
        fix = shlex.join([str(environment.python), *UNPACK])
        yield cause.found("has not unpacked itself yet; a check does not start that", fix=fix)
    else:
        yield cause.found("is not installed")


def _off_the_path(cause: Cause, case: Case, failure: Outcome) -> Iterator[Diagnosis]:
    library = _wanted_library(case, failure)
    copies = [copy for copy in case.around.libraries if copy.name == library and os.path.exists(copy.path)]
    if copies and copies[0].origin not in (LOADER_PATH, SYSTEM):
        folder = copies[0].folder
        fix = f"export {LOADER_PATH}={shlex.quote(folder)}" + "${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
        yield cause.found(f"{case.cupy} needs {library}, which is in {folder}", fix=fix)


def _missing(cause: Cause, case: Case, failure: Outcome) -> Iterator[Diagnosis]:
    if (library := _wanted_library(case, failure)) is None:
        return
    detail, rocm = f"{library}, which {case.cupy} needs", case.evidence.machine.rocm
    facts = list(_facts_about(case, library))
    remedy, fix = None, f"install {library}, or put its folder on {LOADER_PATH}"
    if library.startswith(AMD.library_prefixes):
        fix = _rocm_fix(case, library)
        if rocm:
            version = rocm.version or "of unknown version"
            facts.insert(0, f"ROCm {version} was found at {rocm.root}, through {rocm.found_by}")
        else:
            detail += ": no ROCm is installed or loaded"
    elif _stem(library) in _EXTRAS:
        remedy, fix = cuda_wheels(case, _EXTRAS[_stem(library)])
    elif _stem(library) == "libcuda":
        fix = "run it where NVIDIA's driver is installed; in a container, pass the GPU in"
    yield cause.found(detail, some_of(facts), fix=fix, remedy=remedy)


def _facts_about(case: Case, library: str) -> Iterator[str]:
    one_per_folder: dict[str, str] = {}
    for copy in case.around.libraries:
        if _stem(copy.name) == _stem(library) and ".so." in copy.name:
            one_per_folder.setdefault(copy.folder, copy.path)
    yield from (f"another version is here: {path}" for path in one_per_folder.values())
    unresolved = case.around.unresolved
    if library in unresolved:
        yield f"{unresolved[library]} links to it"
        if others := sorted(unresolved.keys() - {library}):
            yield f"these are missing too, though some are loaded only when used: {', '.join(others)}"


def _rocm_fix(case: Case, library: str) -> str:
    evidence = case.evidence
    target = evidence.target or targets_of(AMD)[0]
    if not (library.startswith("libroctracer") and evidence.machine.rocm):
        # The name of a wheel that is no target, such as cupy-rocm-5-0, still says which ROCm it is for.
        named = re.search(r"\d+", case.cupy.name)
        major = named[0] if named else target.major
        return f"install or load all of ROCm {major}, with its lib folder on {LOADER_PATH}"
    if evidence.receipt and not (evidence.from_target_lock or evidence.spec.resolves_everything):
        return f"install roctracer, or lock {target.distribution} 14.1.1, which does not need it"
    return f"install roctracer, or run: {evidence.install_command_with(target=target.name, cupy='14.1.1')}"


def _hiding_copy(case: Case, path: str, problem: str) -> tuple[str, Library] | None:
    """The library on LD_LIBRARY_PATH that is behind the loader's complaint, and the copy that it hides."""
    suspects = [path]
    if problem.startswith("undefined symbol"):
        # The message names the library that needs the symbol, not the one that lacks it.
        symbol = problem.rpartition(" ")[2].lstrip("_").lower()
        for copy in case.around.libraries:
            if copy.origin == LOADER_PATH and symbol.startswith(_stem(copy.name).removeprefix("lib").lower()):
                suspects.append(copy.path)
    for suspect in reversed(suspects):
        folder = os.path.realpath(os.path.dirname(suspect))
        copies = [copy for copy in case.around.libraries if copy.name == os.path.basename(suspect)]
        is_on_path = any(copy.folder == folder and copy.origin == LOADER_PATH for copy in copies)
        if is_on_path and (hidden := [copy for copy in copies if copy.folder != folder]):
            return suspect, hidden[0]
    return None


def _unfit_complaints(case: Case, failure: Outcome | None) -> Iterator[re.Match[str]]:
    """The loader's complaint in a failed check or, with no failure, about each math library.

    Math libraries load on use, so no check fails for them. Absence is a choice; a copy that does not fit is not.
    """
    math_errors = case.imported.math_absent or {}
    texts = [text_of(failure)] if failure else math_errors.values()
    return filter(None, map(_UNFIT.search, texts))


def _shadowed(cause: Cause, case: Case, failure: Outcome | None = None) -> Iterator[Diagnosis]:
    for complaint in _unfit_complaints(case, failure):
        if hiding := _hiding_copy(case, *complaint.groups()):
            path, hidden = hiding
            fix = case.around.command_without(LOADER_PATH, os.path.dirname(path))
            yield cause.found(f"{path} hides {hidden.path}", [complaint[0]], fix=fix)


def _unfit(cause: Cause, case: Case, failure: Outcome | None = None) -> Iterator[Diagnosis]:
    for complaint in _unfit_complaints(case, failure):
        path, problem = complaint.groups()
        if _hiding_copy(case, path, problem):
            continue
        if problem.startswith("version"):
            fix = f"load a newer {_stem(path)}, or use a newer system or container"
            yield cause.found(f"{path} is too old for {case.cupy} ({problem})", [complaint[0]], fix=fix)
        else:
            fix = "install these libraries in versions that belong together"
            yield cause.found(f"{os.path.basename(path)} does not load ({problem})", [complaint[0]], fix=fix)


def _wrong_nvrtc(cause: Cause, case: Case, failure: Outcome) -> Iterator[Diagnosis]:
    imported, evidence = case.imported, case.evidence
    if failure.check.id != "import" or case.vendor is not NVIDIA or not imported.library_version:
        return
    wanted, loaded = imported.build_major, imported.library_version[0]
    if loaded == wanted:
        return
    detail = f"{case.cupy} needs NVRTC {wanted}, and loads NVRTC {loaded}"
    facts = [f"loaded: {path}" for path in imported.libraries]
    own_names = (copy.name for copy in case.around.libraries if copy.origin == ENVIRONMENT)
    if not any(name.startswith(f"libnvrtc.so.{wanted}") for name in own_names):
        remedy, fix = cuda_wheels(case, _EXTRAS["libnvrtc"])
        yield cause.found(f"{detail}, because it finds no other", facts, fix=fix, remedy=remedy)
        return
    wheels = tuple(d for d in evidence.stack if not set(imported.libraries).isdisjoint(d.locations.values()))
    users = [f"{by} requires {d.name}" for d in wheels for by in evidence.required_by(d.name)]
    if wheels and not users:
        remedy, fix = Remedy(remove=wheels), evidence.uv_command("uninstall", *(d.name for d in wheels))
    else:
        names = (target.distribution for target in targets_of(NVIDIA) if target.major == loaded)
        cupy = next(names, f"a CuPy for CUDA {loaded}")
        remedy, fix = None, f"use {cupy}, so that all packages use the same CUDA"
    yield cause.found(f"{detail}, because it finds that one first", facts + users, fix=fix, remedy=remedy)


CAUSES = (
    Cause(
        "rocm-wheels-not-loaded",
        "ROCm is installed from AMD's wheels, where {}",
        on_failure=_rocm_wheels_not_loaded,
    ),
    Cause(
        "rocm-wheels-lack-headers",
        "CuPy compiles no kernel without the headers in rocm[devel], which {}",
        "install rocm[devel] from AMD's index, in the version of rocm-sdk-core",
        on_failure=_rocm_wheels_lack_headers,
    ),
    Cause("library-not-on-path", "{}, where the loader does not look", on_failure=_off_the_path),
    Cause("missing-library", "the loader cannot find {}", on_failure=_missing),
    Cause(
        "shadowed-library",
        "a library on LD_LIBRARY_PATH does not fit, and is loaded first: {}",
        in_surroundings=_shadowed,
        on_failure=_shadowed,
    ),
    Cause(
        "unfit-library",
        "the loaded libraries do not fit together: {}",
        in_surroundings=_unfit,
        on_failure=_unfit,
    ),
    Cause("wrong-nvrtc", "{}", on_failure=_wrong_nvrtc),
)
