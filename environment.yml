# Everything that builds and runs gpurun, for users without root. See docs/install.md.
name: gpurun
channels:
  - conda-forge
  - nodefaults
dependencies:
  - c-compiler
  - cxx-compiler
  - binutils
  - cmake >=3.25
  - ninja
  - pkg-config
  # For the GPU kernels. A later one would need a later driver.
  - clangxx 14.*
  # The build for OpenMP, whose threads gpurun shares.
  - onednn >=3,<4 omp_*
  - openmpi 5.*
  - libhwloc
  - libxml2-devel # hwloc.pc asks for it.
  - yaml-cpp
  # Older builds hold a copy of fmt, which clashes with the one below.
  - spdlog >=1.12
  - fmt
  - cli11
  - nlohmann_json
  - zlib
  - xxhash
  - nettle
  - libcurl >=7.87
  - libiconv
  - libutf8proc
  - pcre2 >=10.40
  - libpng
  - libjpeg-turbo
  - libwebp-base
  - libtiff >=4.5
  - libzip
  - expat
  - duckdb-cli # For Parquet.
  - rclone # For a checkpoint.mirror that is no folder.
  - gtest
  - gmock
