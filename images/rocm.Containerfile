# A proven CuPy environment for AMD GPUs in /opt/venv. The build needs no GPU. See docs/clusters.md.
#
#   docker build -f images/rocm.Containerfile --build-arg ARCHS="gfx90a gfx942" .
#
# The base must hold ROCm 7 with hipcc, since CuPy compiles its kernels when they are first called.
ARG BASE=docker.io/rocm/dev-ubuntu-24.04:7.2-complete

FROM ${BASE} AS base
USER 0
COPY images/ensure-python.sh /tmp/
RUN sh /tmp/ensure-python.sh && rm /tmp/ensure-python.sh

FROM base AS build
ARG TARGET=rocm7
ARG ARCHS=gfx942
ARG CUPY=""
ARG OPTIONS=""
COPY . /src
RUN --mount=type=secret,id=uv sh /src/images/install.sh

FROM base
COPY --from=build /opt/gpuenv /opt/gpuenv
COPY --from=build /opt/venv /opt/venv
ENV VIRTUAL_ENV=/opt/venv PATH=/opt/venv/bin:/opt/gpuenv/bin:$PATH CUPY_CACHE_DIR=/tmp/cupy-kernels
USER 65532:65532
# What ships is proven again: the copy, without uv's cache, for this user.
RUN gpuenv check --level compile
