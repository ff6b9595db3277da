cmake_minimum_required(VERSION 3.25)
project(gpurun VERSION 0.1.0 DESCRIPTION "A multi-GPU and cluster job runner" LANGUAGES C CXX)

option(GPURUN_TESTS "Build the tests" ON)
option(GPURUN_WERROR "Treat compiler warnings as errors" OFF)
option(GPURUN_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(GPURUN_FUZZ "Build the fuzzer in place of the tests; needs clang" OFF)

include(GNUInstallDirs)
include(cmake/toolchain.cmake)
include(cmake/dependencies.cmake)
include(cmake/kernels.cmake)
include(cmake/targets.cmake)

add_subdirectory(trainer)
add_subdirectory(runner)

if(GPURUN_FUZZ)
  add_subdirectory(tests/fuzz)
elseif(GPURUN_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
