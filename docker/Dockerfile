# From the checkout's root:  docker build -f docker/Dockerfile -t gpurun .
# For the CPU only, add:     --build-arg BUILD_IMAGE=debian:12 --build-arg RUNTIME_IMAGE=debian:12
# Both images must be of one release: Debian 12, Ubuntu 24.04 or later. See docs/install.md.

# The first has nvcc. The second has cuBLASLt, cuDNN and NCCL, which gpurun opens at run time.
ARG BUILD_IMAGE=nvidia/cuda:12.8.1-devel-ubuntu24.04
ARG RUNTIME_IMAGE=nvidia/cuda:12.8.1-cudnn-runtime-ubuntu24.04

FROM ${BUILD_IMAGE} AS build
WORKDIR /src
# Alone first, so that a change of the sources does not install the compilers again.
COPY scripts/setup scripts/
RUN scripts/setup --package --no-build
COPY . .
ARG CMAKE_OPTIONS=""
RUN --mount=type=cache,target=/root/.cache/ccache \
    cmake --preset release -DGPURUN_TESTS=OFF ${CMAKE_OPTIONS} \
    && cmake --build --preset release --parallel "$(nproc)" \
    && cpack --preset release -G DEB \
    && mv build/packages/gpurun_*.deb /gpurun.deb \
    && rm -r build

# For Parquet. Its makers' wheel holds the program, which needs no Python.
FROM ${BUILD_IMAGE} AS duckdb
ARG PIP_CERT
RUN apt-get -qq update \
    && DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends python3-pip \
    && pip install --quiet --only-binary :all: --target /wheel 'duckdb-cli>=2,<3' \
    && install /wheel/duckdb_cli/duckdb /duckdb

FROM ${RUNTIME_IMAGE}
COPY --from=duckdb /duckdb /usr/bin/
COPY --from=build /gpurun.deb /tmp/
# gpurun tests the host's driver itself, and uses what that can do. NVIDIA's toolkit would refuse
# one that is older than the image, or lay the image's forward-compatibility libraries over it,
# which fail on a GeForce.
ENV NVIDIA_DISABLE_REQUIRE=true
RUN rm -rf /usr/local/cuda*/compat && ldconfig
# 1000 is the first user of most hosts, and so owns what they mount. Ubuntu's images have one too.
# rclone is for `checkpoint.mirror`, since a container's user cannot install it.
RUN apt-get -qq update \
    && DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends \
       /tmp/gpurun.deb rclone ca-certificates \
    && rm -rf /tmp/gpurun.deb /var/lib/apt/lists/* \
    && useradd --uid 1000 --non-unique --create-home gpurun \
    && install -d -o 1000 /work
USER 1000
WORKDIR /work
# Beside the runs, prepared data outlasts the container, and needs neither a home nor a writable root.
# So do the kernels that the driver compiles.
ENV XDG_CACHE_HOME=/work/.cache CUDA_CACHE_PATH=/work/.cache/nv
ENTRYPOINT ["gpurun"]
CMD ["--help"]
