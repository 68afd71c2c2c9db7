// The GPU's own instructions. retarget.py renames llvm.amdgcn.X.Y to amdgcn_X_Y.
#include <dlfcn.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdio>
#include <string_view>

#include "simulator.h"

namespace {

int set_bits_below_lane(uint64_t mask) { return __builtin_popcountll(mask & ((uint64_t(1) << position().lane) - 1)); }

template <class T> T fraction(T x) { return std::isinf(x) ? NAN : std::min(x - std::floor(x), std::nextafter(T(1), T(0))); }

// The first 1,216 bits after the point.
constexpr std::string_view TWO_OVER_PI =
    "a2f9836e4e441529fc2757d1f534ddc0db6295993c439041fe5163abdebbc561b7246e3a424dd2e006492eea09d1921cfe1deb"
    "1cb129a73ee88235f52ebb4484e99c7026b45f7e413991d639835339f49c845f8bbdf9283b1ff897ffde05980fef2f118b5a0a"
    "6d1f6d367ecf27cb09b74f463f669e5fea2d7527bac7ebe5f17b3d0739f78a5292ea6bfb5fb11f8d5d0856033046fc7b6bab";

unsigned bit_of_two_over_pi(unsigned place) {
    char digit = place / 4 < TWO_OVER_PI.size() ? TWO_OVER_PI[place / 4] : '0';
    return (digit <= '9' ? digit - '0' : digit - 'a' + 10) >> (3 - place % 4) & 1;
}

}  // namespace

extern "C" {

void simulator_trap() { abort_kernel(hipErrorLaunchFailure); }

// What is not in this file is refused, never guessed.
void simulator_refuse() {
    Dl_info caller = {};
    // The call is the last instruction of its function, so the return address lies beyond it.
    dladdr(static_cast<char *>(__builtin_return_address(0)) - 1, &caller);
    fprintf(stderr, "the simulated device cannot run %s\n", caller.dli_sname ? caller.dli_sname : "this kernel");
    abort_kernel(hipErrorNotSupported);
}

int amdgcn_workitem_id_x() { return position().thread_index.x; }
int amdgcn_workitem_id_y() { return position().thread_index.y; }
int amdgcn_workitem_id_z() { return position().thread_index.z; }
int amdgcn_workgroup_id_x() { return position().block_index.x; }
int amdgcn_workgroup_id_y() { return position().block_index.y; }
int amdgcn_workgroup_id_z() { return position().block_index.z; }
int amdgcn_wavefrontsize() { return WAVE_SIZE; }

// The hidden arguments of code object version 5 and later, from which gridDim and blockDim are read.
const void *amdgcn_implicitarg_ptr() {
    static struct {
        uint32_t blocks[3];
        uint16_t threads[3];
        char rest[256];
    } hidden;
    const Position &at = position();
    hidden.blocks[0] = at.grid.x, hidden.blocks[1] = at.grid.y, hidden.blocks[2] = at.grid.z;
    hidden.threads[0] = at.block.x, hidden.threads[1] = at.block.y, hidden.threads[2] = at.block.z;
    return &hidden;
}

void amdgcn_s_barrier() { wait_for_block(); }
// The meeting point before it has already brought the lanes together.
void amdgcn_wave_barrier() {}
int amdgcn_mbcnt_lo(uint32_t mask, int base) { return base + set_bits_below_lane(mask); }
int amdgcn_mbcnt_hi(uint32_t mask, int base) { return base + set_bits_below_lane(uint64_t(mask) << 32); }
uint32_t amdgcn_ds_bpermute(uint32_t byte, uint32_t value) { return exchange(value).offers[byte / 4 % WAVE_SIZE]; }
uint32_t amdgcn_readlane_i32(uint32_t value, uint32_t lane) { return exchange(value).offers[lane % WAVE_SIZE]; }

uint32_t amdgcn_readfirstlane_i32(uint32_t value) {
    const Exchange &wave = exchange(value);
    return wave.offers[__builtin_ctzll(wave.active)];
}

uint64_t amdgcn_ballot_i64(uint8_t vote) {
    const Exchange &wave = exchange(vote & 1);
    uint64_t ballot = 0;
    for (unsigned lane = 0; lane < WAVE_SIZE; lane++) ballot |= uint64_t(wave.offers[lane]) << lane;
    return ballot;
}

// The 53 bits of 2/pi that sin and cos need to reduce a large argument.
double amdgcn_trig_preop_f64(double x, unsigned segment) {
    int exponent = std::bit_cast<uint64_t>(x) >> 52 & 0x7ff;
    int skipped = 53 * (segment % 32) + std::max(exponent - 1077, 0);
    uint64_t bits = 0;
    for (int place = skipped; place < skipped + 53; place++) bits = bits << 1 | bit_of_two_over_pi(place);
    return std::ldexp(double(bits), (exponent >= 1968 ? 128 : 0) - 53 - skipped);
}

// The hardware approximates these, so the last bits can differ from a GPU's.
float amdgcn_rcp_f32(float x) { return 1 / x; }
double amdgcn_rcp_f64(double x) { return 1 / x; }
float amdgcn_sqrt_f32(float x) { return std::sqrt(x); }
double amdgcn_sqrt_f64(double x) { return std::sqrt(x); }
float amdgcn_rsq_f32(float x) { return 1 / std::sqrt(x); }
double amdgcn_rsq_f64(double x) { return 1 / std::sqrt(x); }
float amdgcn_exp2_f32(float x) { return std::exp2(x); }
float amdgcn_log_f32(float x) { return std::log2(x); }
float amdgcn_fract_f32(float x) { return fraction(x); }
double amdgcn_fract_f64(double x) { return fraction(x); }
}
