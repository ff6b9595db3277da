# Every dependency comes from the system; the build downloads nothing.
find_package(Threads REQUIRED)
if(GPURUN_FUZZ)
  # The readers do without OpenMP, for which clang would need one more package.
  add_library(OpenMP::OpenMP_CXX INTERFACE IMPORTED)
else()
  find_package(OpenMP REQUIRED COMPONENTS CXX)
endif()
set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI REQUIRED COMPONENTS C)
find_package(fmt REQUIRED)
if(fmt_VERSION VERSION_GREATER_EQUAL 12.2)
  # From then on <fmt/core.h> has fmt::format only on request.
  target_compile_definitions(fmt::fmt INTERFACE FMT_DEPRECATED_HEAVY_CORE)
endif()
find_package(spdlog REQUIRED)
find_package(nlohmann_json 3.11 REQUIRED)
find_package(CLI11 REQUIRED)
find_package(Iconv REQUIRED)
find_package(ZLIB REQUIRED)
find_package(PNG REQUIRED)
find_package(JPEG REQUIRED)

find_package(PkgConfig REQUIRED)
pkg_check_modules(yaml REQUIRED IMPORTED_TARGET yaml-cpp>=0.7)
pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash)
pkg_check_modules(utf8proc REQUIRED IMPORTED_TARGET libutf8proc)
pkg_check_modules(pcre2 REQUIRED IMPORTED_TARGET libpcre2-8>=10.40)
pkg_check_modules(hwloc REQUIRED IMPORTED_TARGET hwloc)
pkg_check_modules(nettle REQUIRED IMPORTED_TARGET nettle)
pkg_check_modules(curl REQUIRED libcurl>=7.87)
add_library(curl_headers INTERFACE IMPORTED)
target_include_directories(curl_headers INTERFACE ${curl_INCLUDE_DIRS})
# These two are opened at run time as well. libtiff has handlers for each file from 4.5 on.
pkg_check_modules(webp REQUIRED libwebp)
pkg_check_modules(tiff REQUIRED libtiff-4>=4.5)
# So are these, for workbooks. Debian 12 gives libzip another number than the rest of the world.
pkg_check_modules(expat REQUIRED expat)
pkg_check_modules(zip REQUIRED libzip)
file(REAL_PATH "${zip_LINK_LIBRARIES}" zip_file)
string(REGEX REPLACE ".*\\.so\\.([0-9]+).*" "\\1" zip_abi "${zip_file}")
add_library(codec_headers INTERFACE IMPORTED)
target_include_directories(codec_headers INTERFACE ${webp_INCLUDE_DIRS} ${tiff_INCLUDE_DIRS}
  ${expat_INCLUDE_DIRS} ${zip_INCLUDE_DIRS})
target_compile_definitions(codec_headers INTERFACE GPURUN_LIBZIP="libzip.so.${zip_abi}")

# Debian's CMake package for oneDNN demands OpenCL's headers, which the CPU engine never uses.
find_path(DNNL_INCLUDE_DIR oneapi/dnnl/dnnl.hpp REQUIRED)
find_library(DNNL_LIBRARY dnnl REQUIRED)
add_library(onednn UNKNOWN IMPORTED)
set_target_properties(onednn PROPERTIES
  IMPORTED_LOCATION "${DNNL_LIBRARY}"
  INTERFACE_INCLUDE_DIRECTORIES "${DNNL_INCLUDE_DIR}")
