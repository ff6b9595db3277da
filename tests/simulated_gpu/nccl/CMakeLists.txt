find_path(GPURUN_NCCL_INCLUDE_DIR nccl.h HINTS "${GPURUN_CUDA_INCLUDE_DIR}")
if(NOT GPURUN_NCCL_INCLUDE_DIR)
  message(STATUS "The simulated GPUs have no NCCL: nccl.h was not found")
  return()
endif()
include_directories(SYSTEM "${GPURUN_NCCL_INCLUDE_DIR}")

add_library(simulated_collectives OBJECT all_reduce.cpp communicator.cpp exchange.cpp)

foreach(major 12 13)
  gpurun_simulated_library(simulated_nccl_${major} ${major} nccl nccl 2 banner.cpp)
  target_link_libraries(simulated_nccl_${major} PRIVATE simulated_collectives)
endforeach()

if(TARGET simulated_libraries_tests)
  target_sources(simulated_libraries_tests PRIVATE nccl_test.cpp)
  target_include_directories(simulated_libraries_tests SYSTEM PRIVATE "${GPURUN_NCCL_INCLUDE_DIR}")
  target_link_libraries(simulated_libraries_tests PRIVATE simulated_nccl_13)
endif()
