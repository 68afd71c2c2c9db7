"""Kernels for the jit calls of calls.toml: cupyx.jit needs their source in a file."""

import cupy
from cupyx import jit


def grid_stride(x):
    for i in range(jit.grid(1), x.size, jit.gridsize(1)):
        x[i] = cupy.sin(x[i])


def shared_memory(x):
    shared = jit.shared_memory(cupy.float64, 64)
    shared[jit.threadIdx.x] = x[jit.threadIdx.x]
    jit.syncthreads()
    x[jit.threadIdx.x] = shared[63 - jit.threadIdx.x]


def atomics(x):
    jit.atomic_add(x, 0, 1)
    jit.atomic_max(x, 1, 2)
    jit.atomic_cas(x, 2, 0, 1)
    jit.atomic_xor(x, 3, 1)


def shuffle(x):
    x[jit.threadIdx.x] = jit.shfl_sync(0xFFFFFFFF, x[jit.threadIdx.x], 0)


def shuffle_down(x):
    x[jit.threadIdx.x] = jit.shfl_down_sync(0xFFFFFFFF, x[jit.threadIdx.x], 1)


def syncwarp(x):
    x[jit.threadIdx.x] = jit.laneid()
    jit.syncwarp()


def syncwarp_mask(x):
    jit.syncwarp(mask=0xFFFFFFFF)


def shape(x):
    x[0, 0] = x.shape[1]


def unpack_shape(x):
    rows, columns = x.shape
    x[rows - 1, columns - 1] = x[0][1]


def thread_block(x):
    block = jit.cg.this_thread_block()
    x[block.thread_rank()] = block.size()
    block.sync()


def thrust_count(x):
    x[0] = jit.thrust.count(jit.thrust.seq, x.begin(), x.end(), 1.0)


def cub_warp_reduce(x):
    reducer = jit.cub.WarpReduce[cupy.float64]
    storage = jit.shared_memory(reducer.TempStorage, 1)
    x[0] = reducer(storage[0]).Sum(x[jit.threadIdx.x])


def piecewise(x):
    return x * 2 if x > 3 else x - 1
