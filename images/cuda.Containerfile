# A proven CuPy environment for NVIDIA GPUs in /opt/venv. The build needs no GPU. See docs/clusters.md.
#
#   docker build -f images/cuda.Containerfile --build-arg ARCHS="sm_80 sm_90" .
#
# The wheels bring NVRTC and the host brings the driver, so the base needs nothing of NVIDIA's.
ARG BASE=docker.io/library/debian:bookworm-slim

FROM ${BASE} AS base
USER 0
COPY images/ensure-python.sh /tmp/
RUN sh /tmp/ensure-python.sh && rm /tmp/ensure-python.sh

FROM base AS build
ARG TARGET=cuda12
ARG ARCHS=sm_80
ARG CUPY=""
ARG OPTIONS=""
COPY . /src
RUN --mount=type=secret,id=uv sh /src/images/install.sh

FROM base
COPY --from=build /opt/gpuenv /opt/gpuenv
COPY --from=build /opt/venv /opt/venv
ENV VIRTUAL_ENV=/opt/venv PATH=/opt/venv/bin:/opt/gpuenv/bin:$PATH CUPY_CACHE_DIR=/tmp/cupy-kernels
# The NVIDIA container toolkit reads this to decide which of the driver's libraries to mount.
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 65532:65532
# What ships is proven again: the copy, without uv's cache, for this user.
RUN gpuenv check --level compile
