"""Adds packages to the selection from a user's own lock, without changing that lock or any of its versions."""

from dataclasses import replace

from gpuenv._index.uv import Uv
from gpuenv._locks.shipped import recipe_for
from gpuenv._machine.choice import choose_target
from gpuenv._machine.vendors import SAFEST_TARGET, Target, is_cupy
from gpuenv._resolve.compile import NoSolution
from gpuenv._resolve.inputs import read_inputs
from gpuenv._resolve.kept import has_same_conditions, lock_to_keep, open_kept
from gpuenv._resolve.resolver import Resolver
from gpuenv._sources.selection import ADDED, Destination, Selection, Source
from gpuenv._spec import InstallSpec
from gpuenv.errors import GpuenvError
from gpuenv.report import Finding


def with_additions(selection: Selection, source: Source, uv: Uv, destination: Destination) -> Selection:
    """The packages of --with and --math-libs, with the NVIDIA wheels that go with them."""
    spec, lock = selection.spec, selection.lock
    inputs = read_inputs((), spec.with_packages)
    target = selection.choice.target if selection.choice else _target_for_a_new_cupy(source)
    recipe, platform = recipe_for(source.catalog, target), destination.platform
    math_libs = spec.math_libs and bool(recipe.math)
    if not (spec.with_packages or math_libs):
        return selection

    request = (
        target.name,
        math_libs,
        spec.for_receipt().with_packages,
        platform.python,
        platform.cpu,
        sorted(map(str, selection.pins.values())),
    )
    added, findings = open_kept(destination.kept_additions, ADDED, inputs), selection.findings
    resolver = Resolver(
        uv=uv,
        catalog=source.catalog,
        recipe=recipe,
        inputs=replace(inputs, options=list(lock.options)),
        platforms=[platform],
        python_options=destination.uv_options,
        # The extras and groups are those of the lock.
        spec=InstallSpec(math_libs=math_libs, upgrade=spec.upgrade, upgrade_packages=spec.upgrade_packages),
        earlier=added.pins if added else (),
    )
    if not (
        added
        and has_same_conditions(added, inputs, request)
        and resolver.is_met(destination.python, destination.installed, selection.pins)
    ):
        uv.observer.step("resolving the packages to add to your lock's")
        try:
            resolution = resolver.add_to(list(selection.pins.values()), with_toolkit=math_libs)
        except NoSolution as error:
            finding = error.findings[0]
            note = f"the versions in {lock.name} count as requirements, since gpuenv does not change them"
            raise NoSolution(replace(finding, evidence=(*finding.evidence, note))) from error
        added, findings = (
            lock_to_keep(ADDED, resolution.packages, inputs, request),
            findings + resolution.findings,
        )

    pins, choice = added.select(platform.markers), selection.choice
    if choice is None and any(map(is_cupy, pins)):
        choice = choose_target(source.machine, spec.target, spec.archs)
        uv.observer.announce(choice.headline, choice.reasons)
        findings = tuple(finding for finding in findings if finding.id != "target-unused")
    return replace(selection, pins=selection.pins | pins, additions=added, choice=choice, findings=findings)


def with_compiler(selection: Selection, source: Source, uv: Uv, destination: Destination) -> Selection:
    """Also NVRTC and CUDA's headers, if the index has them. Otherwise the checks say what is missing."""
    wheels = selection.compiler_wheels(source.catalog)
    spec = replace(selection.spec, with_packages=(*selection.spec.with_packages, *wheels))
    try:
        added = with_additions(replace(selection, spec=spec), source, uv, destination)
    except GpuenvError:
        return with_additions(selection, source, uv, destination)
    summary = f"the project's lock has no NVRTC, which CuPy compiles with, so gpuenv adds {', '.join(wheels)}"
    notice = Finding("toolkit-added", "info", summary, fix="to go without it, pass --no-auto-extra")
    return replace(added, findings=(*added.findings, notice))


def _target_for_a_new_cupy(source: Source) -> Target:
    try:
        return choose_target(source.machine, source.spec.target, source.spec.archs).target
    except GpuenvError:
        return SAFEST_TARGET  # a machine that no CuPy suits can still add other packages
