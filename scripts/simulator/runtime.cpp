// STAND-IN for the part of the HIP runtime that has no kernels: devices, memory, streams and events.
// It is preloaded, and any call that is not here reaches the real runtime, which answers hipErrorNoDevice.
// Device memory is host memory, and all work is finished when a call returns.
// STANDIN_DEVICES sets the number of GPUs, and launches are appended to the file STANDIN_LAUNCH_LOG.
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <map>
#include <mutex>
#include <utility>

#include "simulator.h"

namespace {

constexpr size_t MEMORY_BYTES = size_t(2) << 30, ALIGNMENT = 512;
constexpr int MAJOR = 9, MINOR = 4, COMPUTE_UNITS = 4;

struct Allocation {
    size_t size;
    hipMemoryType type;
    int device;
};
std::map<char *, Allocation> allocations;
std::mutex allocations_lock;
thread_local int current_device;
hipError_t error_of_next_copy;

int device_count() {
    const char *count = getenv("STANDIN_DEVICES"), *visible = getenv("HIP_VISIBLE_DEVICES");
    if (visible && (!*visible || *visible == '-')) return 0;
    return count ? atoi(count) : 1;
}

hipError_t allocate(void **memory, size_t size, hipMemoryType type) {
    if (size > MEMORY_BYTES || posix_memalign(memory, ALIGNMENT, size + ALIGNMENT)) return hipErrorOutOfMemory;
    memset(*memory, FRESH_BYTE, size);
    std::lock_guard<std::mutex> held(allocations_lock);
    allocations[static_cast<char *>(*memory)] = {size, type, current_device};
    return hipSuccess;
}

hipError_t release(void *memory) {
    std::lock_guard<std::mutex> held(allocations_lock);
    if (allocations.erase(static_cast<char *>(memory))) free(memory);
    return hipSuccess;
}

template <class T, class V> hipError_t answer(T *out, V value) {
    *out = T(value);
    return hipSuccess;
}

}  // namespace

struct ihipStream_t {
    unsigned flags;
    int priority;
};
struct ihipEvent_t {
    std::chrono::steady_clock::time_point time;
};

hipError_t fail_next_copy(hipError_t error) { return error_of_next_copy = error; }

void log_launch(const std::string &kernel) {
    if (const char *path = getenv("STANDIN_LAUNCH_LOG")) {
        std::chrono::nanoseconds now = std::chrono::steady_clock::now().time_since_epoch();
        std::ofstream(path, std::ios::app) << current_device << ' ' << now.count() << ' ' << kernel << '\n';
    }
}

extern "C" {

hipError_t hipGetLastError() { return hipSuccess; }
hipError_t hipPeekAtLastError() { return hipSuccess; }
// The real runtime answers the same on every GPU: see hipamd/src/hip_profile.cpp in ROCm/clr.
hipError_t hipProfilerStart() { return hipErrorNotSupported; }
hipError_t hipProfilerStop() { return hipErrorNotSupported; }

hipError_t hipGetDeviceCount(int *count) { return (*count = device_count()) ? hipSuccess : hipErrorNoDevice; }
hipError_t hipGetDevice(int *device) { return answer(device, current_device); }
hipError_t hipDeviceSynchronize() { return hipSuccess; }

hipError_t hipSetDevice(int device) {
    return device < 0 || device >= device_count() ? hipErrorInvalidDevice : answer(&current_device, device);
}

hipError_t hipGetDeviceProperties(hipDeviceProp_t *device, int) {
    *device = {};
    strcpy(device->name, "stand-in");
    strcpy(device->gcnArchName, "gfx942");
    device->major = MAJOR;
    device->minor = MINOR;
    device->warpSize = WAVE_SIZE;
    device->maxThreadsPerBlock = MOST_THREADS;
    device->sharedMemPerBlock = SHARED_BYTES;
    device->multiProcessorCount = COMPUTE_UNITS;
    device->totalGlobalMem = MEMORY_BYTES;
    return hipSuccess;
}

hipError_t hipDeviceGetAttribute(int *value, hipDeviceAttribute_t attribute, int) {
    switch (attribute) {
    case hipDeviceAttributeComputeCapabilityMajor: return answer(value, MAJOR);
    case hipDeviceAttributeComputeCapabilityMinor: return answer(value, MINOR);
    case hipDeviceAttributeWarpSize: return answer(value, WAVE_SIZE);
    case hipDeviceAttributeMultiprocessorCount: return answer(value, COMPUTE_UNITS);
    case hipDeviceAttributeMaxSharedMemoryPerBlock: return answer(value, SHARED_BYTES);
    case hipDeviceAttributeMaxGridDimX: return answer(value, INT32_MAX);
    case hipDeviceAttributeMaxGridDimY:
    case hipDeviceAttributeMaxGridDimZ: return answer(value, 65536);
    // CuPy asks for every attribute at once, so each needs an answer.
    default: return answer(value, MOST_THREADS);
    }
}

hipError_t hipMalloc(void **memory, size_t size) { return allocate(memory, size, hipMemoryTypeDevice); }
hipError_t hipHostMalloc(void **memory, size_t size, unsigned) { return allocate(memory, size, hipMemoryTypeHost); }
hipError_t hipHostAlloc(void **memory, size_t size, unsigned) { return allocate(memory, size, hipMemoryTypeHost); }
hipError_t hipFree(void *memory) { return release(memory); }
hipError_t hipHostFree(void *memory) { return release(memory); }
hipError_t hipFreeHost(void *memory) { return release(memory); }
hipError_t hipMemGetInfo(size_t *unused, size_t *all) { return answer(unused, *all = MEMORY_BYTES); }

hipError_t hipPointerGetAttributes(hipPointerAttribute_t *attributes, const void *pointer) {
    char *address = const_cast<char *>(static_cast<const char *>(pointer));
    *attributes = {};
    std::lock_guard<std::mutex> held(allocations_lock);
    auto next = allocations.upper_bound(address);
    if (next == allocations.begin()) return hipSuccess;
    auto &[start, allocation] = *std::prev(next);
    if (address < start + allocation.size) {
        attributes->type = allocation.type;
        attributes->device = allocation.device;
        attributes->devicePointer = address;
        attributes->hostPointer = allocation.type == hipMemoryTypeHost ? address : nullptr;
    }
    return hipSuccess;
}

hipError_t hipMemcpy(void *to, const void *from, size_t size, hipMemcpyKind kind) {
    memmove(to, from, size);
    bool reaches_host = kind != hipMemcpyHostToDevice && kind != hipMemcpyDeviceToDevice;
    return reaches_host ? std::exchange(error_of_next_copy, hipSuccess) : hipSuccess;
}
hipError_t hipMemcpyAsync(void *to, const void *from, size_t size, hipMemcpyKind kind, hipStream_t) {
    return hipMemcpy(to, from, size, kind);
}
hipError_t hipMemset(void *memory, int byte, size_t size) {
    memset(memory, byte, size);
    return hipSuccess;
}
hipError_t hipMemsetAsync(void *memory, int byte, size_t size, hipStream_t) { return hipMemset(memory, byte, size); }

hipError_t hipStreamCreateWithPriority(hipStream_t *stream, unsigned flags, int priority) {
    return answer(stream, new ihipStream_t{flags, priority});
}
hipError_t hipStreamCreateWithFlags(hipStream_t *stream, unsigned flags) { return hipStreamCreateWithPriority(stream, flags, 0); }
hipError_t hipStreamCreate(hipStream_t *stream) { return hipStreamCreateWithFlags(stream, 0); }
hipError_t hipStreamDestroy(hipStream_t stream) {
    delete stream;
    return hipSuccess;
}
hipError_t hipStreamSynchronize(hipStream_t) { return hipSuccess; }
hipError_t hipStreamQuery(hipStream_t) { return hipSuccess; }
hipError_t hipStreamWaitEvent(hipStream_t, hipEvent_t, unsigned) { return hipSuccess; }
hipError_t hipStreamIsCapturing(hipStream_t, hipStreamCaptureStatus *status) { return answer(status, hipStreamCaptureStatusNone); }

hipError_t hipEventCreate(hipEvent_t *event) { return answer(event, new ihipEvent_t{}); }
hipError_t hipEventCreateWithFlags(hipEvent_t *event, unsigned) { return hipEventCreate(event); }
hipError_t hipEventDestroy(hipEvent_t event) {
    delete event;
    return hipSuccess;
}
hipError_t hipEventRecord(hipEvent_t event, hipStream_t) { return answer(&event->time, std::chrono::steady_clock::now()); }
hipError_t hipEventQuery(hipEvent_t) { return hipSuccess; }
hipError_t hipEventSynchronize(hipEvent_t) { return hipSuccess; }
hipError_t hipEventElapsedTime(float *milliseconds, hipEvent_t start, hipEvent_t stop) {
    return answer(milliseconds, std::chrono::duration<float, std::milli>(stop->time - start->time).count());
}
}
