// STAND-IN for a gfx942 on which no kernel runs, linked with the simulator's runtime.cpp.
//
// CuPy generates its real kernels, hipRTC really compiles them, and every result is wrong. Unlike the
// simulated device it also accepts precompiled kernels.
#include <cstring>
#include <map>
#include <string>

#include "../simulator/simulator.h"

const int FRESH_BYTE = 0;

static std::map<const void *, std::string> precompiled_names;

struct ihipModule_t {};

extern "C" {

hipError_t hipModuleLoadData(hipModule_t *module, const void *) {
    static ihipModule_t any;
    *module = &any;
    return hipSuccess;
}

hipError_t hipModuleUnload(hipModule_t) { return hipSuccess; }

hipError_t hipModuleGetFunction(hipFunction_t *function, hipModule_t, const char *name) {
    *function = reinterpret_cast<hipFunction_t>(strdup(name));
    return hipSuccess;
}

hipError_t hipModuleLaunchKernel(hipFunction_t function, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                                 unsigned, hipStream_t, void **, void **) {
    log_launch(reinterpret_cast<const char *>(function));
    return hipSuccess;
}

// Kernels that were compiled ahead of time, such as sort's and GT4Py's, are named and launched this way.
void __hipRegisterFunction(void *, const void *kernel, char *, const char *name, ...) { precompiled_names[kernel] = name; }
hipError_t __hipPushCallConfiguration(dim3, dim3, size_t, hipStream_t) { return hipSuccess; }
hipError_t __hipPopCallConfiguration(dim3 *, dim3 *, size_t *, hipStream_t *) { return hipSuccess; }

hipError_t hipLaunchKernel(const void *kernel, dim3, dim3, void **, size_t, hipStream_t) {
    log_launch("precompiled:" + precompiled_names[kernel]);
    return hipSuccess;
}
}
