// Runs a grid on one host thread. Each GPU thread is a fiber, which runs until its next meeting point.
//
// retarget.py numbers a kernel's meeting points in the order of its control flow. Of a wave's lanes, those
// at the lowest number run next, so lanes that took different branches join again, as on the hardware.
#include <sys/mman.h>
#include <ucontext.h>

#include <algorithm>
#include <climits>

#include "simulator.h"

namespace {

constexpr int AT_START = 0, AT_BARRIER = INT_MAX - 1, FINISHED = INT_MAX;
constexpr size_t STACK_BYTES = 256 << 10;

// For the compiler's own setjmp, which unlike swapcontext makes no system call.
using Jump = void *[5];

struct Thread {
    Jump beginning, resumption;
    bool has_stack, has_begun;
    int point;
    uint32_t offer;
};

Thread threads[MOST_THREADS], *running;
Jump scheduler;
const Kernel *kernel;
void **kernel_arguments;
Position where;
Exchange offered;
hipError_t failure;

[[noreturn, gnu::noinline]] void jump_to(Jump target) { __builtin_longjmp(target, 1); }

[[gnu::noinline]] void pause_at(int point) {
    running->point = point;
    if (!__builtin_setjmp(running->resumption)) jump_to(scheduler);
}

unsigned threads_in_block() { return where.block.x * where.block.y * where.block.z; }

void move_to(unsigned thread) {
    const dim3 &block = where.block;
    where.thread_index = dim3(thread % block.x, thread / block.x % block.y, thread / block.x / block.y);
    where.lane = thread % WAVE_SIZE;
}

[[gnu::noinline]] void run_kernel() {
    if (kernel->lanes_cooperate) return kernel->entry(kernel_arguments);
    // Threads that never meet can share one fiber, which is much faster.
    for (unsigned thread = 0; thread < threads_in_block(); thread++) {
        move_to(thread);
        kernel->entry(kernel_arguments);
    }
}

// It never returns, so its frame stays valid, and later launches jump back to its beginning.
void fiber() {
    __builtin_setjmp(running->beginning);
    run_kernel();
    pause_at(FINISHED);
}

[[noreturn]] void enter_new_fiber() {
    static ucontext_t context;
    getcontext(&context);
    context.uc_stack.ss_sp = mmap(nullptr, STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    context.uc_stack.ss_size = STACK_BYTES;
    mprotect(context.uc_stack.ss_sp, 4096, PROT_NONE);  // an overflow must crash
    makecontext(&context, fiber, 0);
    running->has_stack = running->has_begun = true;
    setcontext(&context);
    __builtin_unreachable();
}

[[gnu::noinline]] void resume(unsigned thread) {
    running = &threads[thread];
    move_to(thread);
    if (__builtin_setjmp(scheduler)) return;
    if (!running->has_stack) enter_new_fiber();
    if (running->has_begun) jump_to(running->resumption);
    running->has_begun = true;
    jump_to(running->beginning);
}

// Until each of its lanes has finished or waits at a barrier.
void run_wave(unsigned first, unsigned lanes) {
    while (!failure) {
        int lowest = FINISHED;
        for (unsigned lane = 0; lane < lanes; lane++) lowest = std::min(lowest, threads[first + lane].point);
        if (lowest >= AT_BARRIER) return;
        offered = {};
        for (unsigned lane = 0; lane < lanes; lane++) {
            if (threads[first + lane].point != lowest) continue;
            offered.active |= uint64_t(1) << lane;
            offered.offers[lane] = threads[first + lane].offer;
        }
        for (unsigned lane = 0; lane < lanes && !failure; lane++)
            if (offered.active >> lane & 1) resume(first + lane);
    }
}

bool lift_barrier(unsigned count) {
    bool any_waited = false;
    for (unsigned thread = 0; thread < count; thread++) {
        if (threads[thread].point != AT_BARRIER) continue;
        threads[thread].point = AT_START;
        any_waited = true;
    }
    return any_waited;
}

void run_block() {
    unsigned count = kernel->lanes_cooperate ? threads_in_block() : 1;
    for (unsigned thread = 0; thread < count; thread++) {
        threads[thread].has_begun = false;
        threads[thread].point = AT_START;
    }
    do {
        for (unsigned first = 0; first < count; first += WAVE_SIZE) run_wave(first, std::min(WAVE_SIZE, count - first));
    } while (!failure && lift_barrier(count));
}

}  // namespace

hipError_t run_grid(const Kernel &to_run, dim3 grid, dim3 block, void **arguments) {
    kernel = &to_run;
    kernel_arguments = arguments;
    failure = hipSuccess;
    where.grid = grid;
    where.block = block;
    for (uint64_t index = 0; index < uint64_t(grid.x) * grid.y * grid.z && !failure; index++) {
        where.block_index = dim3(index % grid.x, index / grid.x % grid.y, index / grid.x / grid.y);
        run_block();
    }
    return failure;
}

const Position &position() { return where; }

const Exchange &exchange(uint32_t offer) {
    running->offer = offer;
    pause_at(running->point);
    return offered;
}

void wait_for_block() { pause_at(AT_BARRIER); }

void abort_kernel(hipError_t error) {
    failure = error;
    running->point = FINISHED;
    jump_to(scheduler);
}

extern "C" void simulator_meet(int point) { pause_at(point); }
