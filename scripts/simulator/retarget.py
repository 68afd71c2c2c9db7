"""Makes a host library of the bitcode in a gfx942 code object: retarget.py BITCODE LIBRARY

HIP's headers and AMD's math library are already in the bitcode. What is left of the GPU is its address
spaces, which are dropped, and its intrinsics, which intrinsics.cpp answers.
"""

import glob
import os
import re
import subprocess
import sys
from collections.abc import Iterator

NAME = r'(?:"[^"]*"|[\w.$-]+)'
FUNCTION = re.compile(rf"^(define [^@\n]*@({NAME})\(.*\{{)\n((?s:.*?))^\}}$", re.MULTILINE)
ACROSS_LANES = re.compile(r"@llvm\.amdgcn\.(ds\.bpermute|ballot|readlane|readfirstlane|wave\.barrier)")
# Kernels rely on a wave's lanes using shared memory in step. The optimiser leaves open where a volatile access goes.
IN_STEP = re.compile(r"\s+(fence |(%\S+ = )?(load|store|atomicrmw|cmpxchg) (volatile|.*ptr addrspace\(3\)))")
REFUSE = "  call void @simulator_refuse()\n  unreachable\n"
TRAP = "  call void @simulator_trap()\n  unreachable\n"
# These talk to the host through a buffer that only the real runtime serves.
HOST_CALLS = {"__assert_fail": TRAP, "__ockl_hostcall_internal": REFUSE}
SUPPORT = """
@dynamic.shared = internal global [65536 x i8] zeroinitializer, align 64
declare void @simulator_meet(i32)
"""
DECLARATIONS = "declare void @simulator_refuse()\ndeclare void @simulator_trap()\n"

Graph = dict[str, list[str]]


def llvm(tool: str, *arguments: str, source: str = "") -> str:
    folder = os.path.dirname(max(glob.glob("/usr/lib/llvm-*/bin/llvm-dis")))
    command = [f"{folder}/{tool}", *arguments]
    return subprocess.run(command, input=source, stdout=subprocess.PIPE, text=True, check=True).stdout


def function(header: str, body: str) -> str:
    return f"{header}\n{body}}}"


def postorder(graph: Graph, start: str, unseen: set[str]) -> Iterator[str]:
    unseen.remove(start)
    path = [(start, iter(graph[start]))]
    while path:
        following = next((block for block in path[-1][1] if block in unseen), None)
        if following is None:
            yield path.pop()[0]
        else:
            unseen.remove(following)
            path.append((following, iter(graph[following])))


def flow_order(blocks: list[str], successors: Graph, predecessors: Graph) -> Iterator[str]:
    """Each block before those that it leads to, and all of a loop before what follows the loop."""
    unseen, finished = set(blocks), []
    for block in blocks:
        if block in unseen:
            finished += postorder(successors, block, unseen)
    # Kosaraju's algorithm: walking backwards from a loop's header finds the loop.
    unplaced = set(blocks)
    for header in reversed(finished):
        if header in unplaced:
            *inside, _ = postorder(predecessors, header, unplaced)
            yield header
            yield from flow_order(inside, successors, predecessors)


def with_meeting_points(body: str) -> str:
    """Numbers the places where a wave's lanes wait for each other; lanes.cpp says how they are used."""
    entry, *labelled = re.split(rf"^(?=({NAME}):)", body, flags=re.MULTILINE)
    blocks = {"": entry, **dict(zip(labelled[::2], labelled[1::2], strict=True))}
    successors = {label: re.findall(rf"label %({NAME})", text) for label, text in blocks.items()}
    predecessors: Graph = {label: [] for label in blocks}
    for label, targets in successors.items():
        for target in targets:
            predecessors[target].append(label)
    points, earlier = 0, set()
    for label in flow_order(list(blocks), successors, predecessors):
        earlier.add(label)
        jumps_back, lines = not earlier.isdisjoint(successors[label]), []
        for line in blocks[label].splitlines(keepends=True):
            ends_round = jumps_back and line.startswith(("  br ", "  switch "))
            if ends_round or ACROSS_LANES.search(line) or IN_STEP.match(line):
                points += 1
                lines.append(f"  call void @simulator_meet(i32 {points})\n")
            lines.append(line)
        blocks[label] = "".join(lines)
    return "".join(blocks.values())


def parameters_of(header: str) -> Iterator[str]:
    depth, parameter = 0, ""
    for piece in re.findall(r'"[^"]*"|.', header[re.search(rf"@{NAME}\(", header).end() :]):
        depth += (piece in "(<[{") - (piece in ")>]}")
        if depth < 0 or (piece == "," and depth == 0):
            if parameter:
                yield parameter.strip()
            if depth < 0:
                return
            parameter = ""
        else:
            parameter += piece


def launcher(name: str, header: str, *, lanes_cooperate: bool) -> str:
    """The Kernel of simulator.h, whose entry takes the arguments as hipModuleLaunchKernel has them."""
    loads, arguments = "", []
    for index, parameter in enumerate(parameters_of(header)):
        loads += f"  %slot{index} = getelementptr ptr, ptr %all, i32 {index}\n"
        loads += f"  %address{index} = load ptr, ptr %slot{index}\n"
        if "byref(" in parameter:
            arguments.append(f"ptr %address{index}")
            continue
        kind = re.match(rf"<.*>|\[.*\]|\{{.*\}}|%?{NAME}", parameter)[0]
        extension = "".join(re.findall(r" signext| zeroext", parameter))
        loads += f"  %value{index} = load {kind}, ptr %address{index}, align 1\n"
        arguments.append(f"{kind}{extension} %value{index}")
    bare = name.strip('"')
    call = f"  call void @{name}({', '.join(arguments)})\n  ret void\n"
    return (
        function(f'define internal void @"entry.{bare}"(ptr %all) {{', loads + call)
        + f'\n@"kernel.{bare}" = constant {{ ptr, i8 }} {{ ptr @"entry.{bare}", i8 {int(lanes_cooperate)} }}'
    )


def in_lockstep(module: str) -> str:
    helpers = "".join(body for header, _, body in FUNCTION.findall(module) if "amdgpu_kernel" not in header)

    def rewritten(match: re.Match[str]) -> str:
        header, name, body = match.groups()
        if "amdgpu_kernel" not in header:
            # Meeting points are ordered within one function, and the optimiser has inlined all that it could.
            return function(header, REFUSE if ACROSS_LANES.search(body) else body)
        cooperate = bool(ACROSS_LANES.search(body) or re.search(r"addrspace\(3\)|s\.barrier", body + helpers))
        kernel = function(header, with_meeting_points(body) if cooperate else body)
        return f"{kernel}\n{launcher(name, header, lanes_cooperate=cooperate)}"

    return FUNCTION.sub(rewritten, module)


def for_the_host(module: str) -> str:
    substitutions = {
        r"^(target |attributes #|!llvm\.module\.flags|@llvm\.(compiler\.)?used).*": "",
        # Every `extern __shared__` array starts at the same address.
        r"= external .*addrspace\(3\) global \[0 x .*": "= internal alias i8, ptr @dynamic.shared",
        r"(, | )addrspace\(\d\)": "",
        r"\baddrspacecast\b": "bitcast",
        r"externally_initialized constant": "global",
        r' #\d+| syncscope\("[^"]*"\)| amdgpu_kernel| immarg| byref\(("[^"]*"|[^()])*\)': "",
        r"@llvm\.amdgcn\.([\w.]+)": lambda match: "@amdgcn_" + match[1].replace(".", "_"),
        r"call void @llvm\.trap\(": "call void @simulator_trap(",
        # The loader prefers the preloaded definitions, so these answer only for unknown intrinsics.
        r"^declare (.*@amdgcn_\w+\(.*\)).*": function(r"define weak \1 {", REFUSE),
        # A GPU tolerates what x86's vector instructions do not.
        r"^(?!.*(atomic|cmpxchg|alloca))(  |define).*": lambda match: re.sub(
            r"align \d+", "align 1", match[0]
        ),
    }
    for pattern, replacement in substitutions.items():
        module = re.sub(pattern, replacement, module, flags=re.MULTILINE)
    needed = "".join(line for line in DECLARATIONS.splitlines(keepends=True) if line[:-1] not in module)
    return module + SUPPORT + needed


def main(bitcode: str, library: str) -> None:
    module = llvm("llvm-dis", bitcode, "-o", "-")
    module = FUNCTION.sub(lambda match: function(match[1], HOST_CALLS.get(match[2], match[3])), module)
    # The bitcode is from before the compiler's own optimisation, which also finds out what is shared memory.
    module = llvm("opt", "-S", "-O3", "-amdgpu-internalize-symbols", source=module + DECLARATIONS)
    options = ("-O0", "-mtriple=x86_64-linux-gnu", "-mcpu=native", "-relocation-model=pic", "-filetype=obj")
    llvm("llc", *options, "-o", f"{library}.o", source=for_the_host(in_lockstep(module)))
    # The C library and libgcc, which it may call, are in the process already.
    subprocess.run(["ld", "-shared", "-z", "noexecstack", f"{library}.o", "-o", library], check=True)
    os.unlink(f"{library}.o")


if __name__ == "__main__":
    main(*sys.argv[1:])
