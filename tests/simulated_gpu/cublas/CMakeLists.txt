if(NOT EXISTS "${GPURUN_CUDA_INCLUDE_DIR}/cublasLt.h")
  message(STATUS "The simulated GPUs have no cuBLASLt: cublasLt.h was not found")
  return()
endif()
add_library(simulated_matmul OBJECT matmul.cpp descriptors.cpp execution.cpp)

foreach(major 12 13)
  gpurun_simulated_library(simulated_cublas_${major} ${major} cublas cublasLt ${major})
  target_link_libraries(simulated_cublas_${major} PRIVATE simulated_matmul simulated_operand)
endforeach()

# One program tests all three libraries; the other two folders add their parts.
find_library(GPURUN_REAL_CUBLAS NAMES libcublasLt.so.13 HINTS "${GPURUN_CUDA_INCLUDE_DIR}/../lib")
add_executable(simulated_libraries_tests cublas_test.cpp)
target_compile_options(simulated_libraries_tests PRIVATE -O0)
target_compile_definitions(simulated_libraries_tests PRIVATE GPURUN_REAL_CUBLAS="${GPURUN_REAL_CUBLAS}")
target_link_libraries(simulated_libraries_tests PRIVATE
  simulated_cublas_13 simulated_driver GTest::gtest_main ${CMAKE_DL_LIBS})
# An RPATH comes before a LD_LIBRARY_PATH that holds the real libraries.
target_link_options(simulated_libraries_tests PRIVATE LINKER:--disable-new-dtags)
add_dependencies(simulated_libraries_tests simulated_gpu)
add_test(NAME simulated_libraries
  COMMAND "${PROJECT_SOURCE_DIR}/scripts/simulate-gpus" h100,h100,h100,gtx1070,h100:wrong,h100:free=1GiB
    -- $<TARGET_FILE:simulated_libraries_tests>)
set_tests_properties(simulated_libraries PROPERTIES LABELS unit TIMEOUT 300
  ENVIRONMENT "GPURUN_BUILD_DIR=${PROJECT_BINARY_DIR};CUDA_DEVICE_ORDER=FASTEST_FIRST"
  ENVIRONMENT_MODIFICATION "CUDA_VISIBLE_DEVICES=unset:")
