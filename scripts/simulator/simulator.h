// What the parts of the simulated gfx942 share. docs/development.md explains the whole.
#pragma once
#define __HIP_PLATFORM_AMD__
#include <hip/hip_runtime_api.h>

#include <cstdint>
#include <string>

constexpr unsigned WAVE_SIZE = 64, MOST_THREADS = 1024, SHARED_BYTES = 65536;

// runtime.cpp: the device and its memory. Whoever links it says what new memory holds.
extern const int FRESH_BYTE;
hipError_t fail_next_copy(hipError_t error);
void log_launch(const std::string &kernel);

// lanes.cpp: running a kernel.
struct Kernel {
    void (*entry)(void **arguments);
    bool lanes_cooperate;
};
hipError_t run_grid(const Kernel &kernel, dim3 grid, dim3 block, void **arguments);

// Where the running thread is.
struct Position {
    dim3 grid, block, block_index, thread_index;
    unsigned lane;
};
const Position &position();

// What the lanes of a wave that are at the same instruction have offered. The others count as 0.
struct Exchange {
    uint64_t active;
    uint32_t offers[WAVE_SIZE];
};
const Exchange &exchange(uint32_t offer);
void wait_for_block();
[[noreturn]] void abort_kernel(hipError_t error);
