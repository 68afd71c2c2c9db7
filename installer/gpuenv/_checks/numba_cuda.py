"""The `numba-cuda` check: the stencil compiles, the trace log obeys its switch, and a GPU runs it."""

import re
from dataclasses import replace

from gpuenv._checks.context import CheckContext
from gpuenv._checks.outcome import Outcome, observed
from gpuenv._machine.vendors import NVIDIA, vendor_of_arch
from gpuenv._machine.visibility import hiding_variable
from gpuenv._probes.results import NumbaResult
from gpuenv._probes.runner import Observation
from gpuenv._support.text import counted

_ID = "numba-cuda"
_NVVM_WHEELS = ("nvidia-cuda-nvcc", "nvidia-nvvm")


def check_numba_cuda(context: CheckContext) -> Outcome:
    asked = [arch for arch in context.options.archs if vendor_of_arch(arch) is NVIDIA]
    arch = context.choose_archs(NVIDIA, asked)[0]
    capability = divmod(int(arch.removeprefix(NVIDIA.arch_prefix)), 10)

    def probe(*, trace: bool, may_use_gpu: bool) -> Observation[NumbaResult]:
        return context.probe(
            NumbaResult, {"trace": trace, "capability": capability, "may_use_gpu": may_use_gpu}
        )

    off = probe(trace=False, may_use_gpu=context.may_use_gpu)
    if stopped := _stopped_early(context, off):
        return stopped
    on = probe(trace=True, may_use_gpu=False)
    if stopped := _stopped_early(context, on):
        return stopped
    both = replace(off, seconds=off.seconds + on.seconds)
    when_on, when_off = on.result.records, off.result.records
    logged = f"the trace log has {counted(when_on, 'event')} when on and {when_off or 'none'} when off"
    if off.result.problem:
        return observed(_ID, "failed", f"{off.result.problem} on the GPU", both)
    if when_off or not when_on:
        both.result.log_disobeys = True
        return observed(_ID, "failed", logged, both)
    if off.result.ran:
        detail = f"the stencil compiles for {arch} and equals NumPy on the GPU; {logged}"
        return observed(_ID, "passed", detail, both)
    machine = context.machine
    if context.may_use_gpu and machine.compute_gpus(NVIDIA) and not hiding_variable(machine, NVIDIA):
        both = replace(both, result=replace(off.result, gpu_unusable=True))
        return observed(_ID, "failed", "the stencil compiles, but numba-cuda cannot use the NVIDIA GPU", both)
    detail = f"the stencil compiles for {arch}, and was not run on a GPU; {logged}"
    return observed(_ID, "passed", detail, both)


def lacks_cuda_libraries(log: str) -> bool:
    return re.search(r"NvvmSupportError|Failure finding .?lib(cudart|nvvm|nvrtc)", log) is not None


def _stopped_early(context: CheckContext, observation: Observation[NumbaResult]) -> Outcome | None:
    if observation.failure:
        if lacks_cuda_libraries(observation.log) and not _expects_cuda_libraries(context):
            detail = "neither the environment nor this machine has CUDA's runtime and NVVM"
            return observed(_ID, "not-checked", detail, observation)
        return observed(_ID, "failed", observation.failure, observation)
    if observation.result.simulator:
        detail = "NUMBA_ENABLE_CUDASIM is set, and the simulator compiles nothing"
        return observed(_ID, "not-checked", detail, observation)
    if "numba_cuda" not in observation.result.file:
        detail = f"`numba.cuda` is {observation.result.file}, not that of {context.installed(_ID)}"
        return observed(_ID, "failed", detail, observation)
    if not observation.result.has_entry:
        return observed(_ID, "failed", "the PTX does not hold the stencil", observation)
    return None


def _expects_cuda_libraries(context: CheckContext) -> bool:
    machine = context.machine
    has_wheel = any(found.name.startswith(_NVVM_WHEELS) for found in context.snapshot.distributions)
    return bool(has_wheel or machine.cuda_toolkit or machine.compute_gpus(NVIDIA))
