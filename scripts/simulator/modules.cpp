// Loads code objects as host libraries, and launches their kernels.
//
// The compilers are the real ones and run to their end. rocm-lab only asks them to keep the LLVM bitcode
// beside the machine code, and retarget.py makes a host library of that.
#include <dlfcn.h>
#include <elf.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <fstream>
#include <map>
#include <mutex>
#include <string>
#include <string_view>

#include "simulator.h"

// A kernel that reads what nobody wrote should not find zeros.
const int FRESH_BYTE = 0xA5;

namespace {

struct CodeObject {
    std::string machine_code;  // all that a GPU would load
    std::string_view bitcode;
};

// hipcc wraps its code object in a bundle: a count, then the offset, size and target of each entry.
const char *unbundled(const char *image) {
    constexpr std::string_view MAGIC = "__CLANG_OFFLOAD_BUNDLE__";
    if (strncmp(image, MAGIC.data(), MAGIC.size())) return image;
    uint64_t count, entry[3];
    memcpy(&count, image + MAGIC.size(), sizeof count);
    for (const char *at = image + MAGIC.size() + sizeof count; count--; at += sizeof entry + entry[2]) {
        memcpy(entry, at, sizeof entry);
        if (std::string_view(at + sizeof entry, entry[2]).ends_with("gfx942")) return image + entry[0];
    }
    return image;
}

CodeObject read_code_object(const char *image) {
    CodeObject object;
    if (strncmp(image, ELFMAG, SELFMAG)) return object;
    auto *header = reinterpret_cast<const Elf64_Ehdr *>(image);
    auto *sections = reinterpret_cast<const Elf64_Shdr *>(image + header->e_shoff);
    const char *names = image + sections[header->e_shstrndx].sh_offset;
    for (const Elf64_Shdr *section = sections; section < sections + header->e_shnum; section++) {
        std::string_view content(image + section->sh_offset, section->sh_size);
        if (!strcmp(names + section->sh_name, ".llvmbc")) object.bitcode = content;
        if (section->sh_flags & SHF_ALLOC && section->sh_type != SHT_NOBITS) object.machine_code += content;
    }
    return object;
}

// Empty if it cannot be made. The bitcode holds temporary paths, so the machine code names the library.
std::string host_library(const CodeObject &object) {
    std::string name = std::to_string(std::hash<std::string>()(object.machine_code));
    std::string library = HOST_LIBRARIES "/" + name + ".so", draft = library + "." + std::to_string(getpid());
    if (access(library.c_str(), R_OK) == 0) return library;
    std::ofstream(draft + ".bc", std::ios::binary) << object.bitcode;
    std::string retarget = "LD_PRELOAD= /usr/bin/python3 -IS " RETARGET " " + draft + ".bc " + draft;
    bool made = system(retarget.c_str()) == 0 && rename(draft.c_str(), library.c_str()) == 0;
    unlink((draft + ".bc").c_str());
    return made ? library : "";
}

std::mutex device_lock;
std::map<hipFunction_t, std::string> kernel_names;

}  // namespace

extern "C" {

hipError_t hipModuleLoadData(hipModule_t *module, const void *image) {
    std::lock_guard<std::mutex> held(device_lock);
    CodeObject object = read_code_object(unbundled(static_cast<const char *>(image)));
    std::string library = object.bitcode.empty() ? "" : host_library(object);
    *module = library.empty() ? nullptr : static_cast<hipModule_t>(dlopen(library.c_str(), RTLD_NOW));
    return *module ? hipSuccess : hipErrorNotSupported;
}

hipError_t hipModuleUnload(hipModule_t) { return hipSuccess; }

hipError_t hipModuleGetFunction(hipFunction_t *function, hipModule_t module, const char *name) {
    std::lock_guard<std::mutex> held(device_lock);
    *function = static_cast<hipFunction_t>(dlsym(module, (std::string("kernel.") + name).c_str()));
    kernel_names[*function] = name;
    return *function ? hipSuccess : hipErrorNotFound;
}

hipError_t hipModuleGetGlobal(hipDeviceptr_t *address, size_t *, hipModule_t module, const char *name) {
    *address = dlsym(module, name);
    return *address ? hipSuccess : hipErrorNotFound;
}

hipError_t hipFuncGetAttribute(int *value, hipFunction_attribute attribute, hipFunction_t) {
    *value = attribute == HIP_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK ? MOST_THREADS : 0;
    return hipSuccess;
}

hipError_t hipModuleLaunchKernel(hipFunction_t function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                                 unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                                 hipStream_t, void **arguments, void **) {
    uint64_t threads = uint64_t(block_x) * block_y * block_z;
    if (!grid_x || !grid_y || !grid_z || !threads || threads > MOST_THREADS || shared_bytes > SHARED_BYTES)
        return hipErrorInvalidValue;
    std::lock_guard<std::mutex> held(device_lock);
    log_launch(kernel_names[function]);
    const Kernel &kernel = *reinterpret_cast<Kernel *>(function);
    return run_grid(kernel, {grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, arguments);
}

// A library's precompiled kernels exist only as machine code. Thrust aborts the process if it hears of a failed
// launch, so the error comes with the next copy to the host, before anybody reads what no kernel wrote.
hipError_t __hipPushCallConfiguration(dim3, dim3, size_t, hipStream_t) { return fail_next_copy(hipErrorNotSupported); }
hipError_t hipLaunchKernel(const void *, dim3, dim3, void **, size_t, hipStream_t) { return fail_next_copy(hipErrorNotSupported); }
}
