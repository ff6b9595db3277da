find_path(GPURUN_NCCL_INCLUDE_DIR nccl.h HINTS "${GPURUN_CUDA_INCLUDE_DIR}")
if(NOT GPURUN_NCCL_INCLUDE_DIR)
  message(STATUS "The simulated GPUs have no NCCL: nccl.h was not found")
  return()
endif()
include_directories(SYSTEM "${GPURUN_NCCL_INCLUDE_DIR}")

add_library(simulated_collectives OBJECT all_reduce.cpp communicator.cpp exchange.cpp)

foreach(major 12 13)
  gpurun_simulated_library(simulated_nccl_${major} ${major} nccl nccl 2 ../cublas/build.cpp)
  target_compile_definitions(simulated_nccl_${major} PRIVATE GPURUN_CUDA_MAJOR=${major})
  target_link_libraries(simulated_nccl_${major} PRIVATE simulated_collectives)
endforeach()
