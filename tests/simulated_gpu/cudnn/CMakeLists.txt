# The real cuDNN plans for the stand-in. It does so without a GPU from version 9.11 on.
find_library(GPURUN_REAL_CUDNN NAMES libcudnn.so.9 HINTS "${GPURUN_CUDA_INCLUDE_DIR}/../lib")
find_path(GPURUN_CUDNN_INCLUDE_DIR cudnn_graph.h HINTS "${GPURUN_CUDA_INCLUDE_DIR}")
if(GPURUN_REAL_CUDNN AND GPURUN_CUDNN_INCLUDE_DIR)
  file(STRINGS "${GPURUN_CUDNN_INCLUDE_DIR}/cudnn_version.h" version REGEX "#define CUDNN_M(AJ|IN)OR ")
endif()
if(NOT version MATCHES "MAJOR 9;.*MINOR ([0-9]+)" OR CMAKE_MATCH_1 LESS 11)
  message(STATUS "The simulated GPUs have no cuDNN: the real one, 9.11 or later, was not found")
  return()
endif()
include_directories(SYSTEM "${GPURUN_CUDNN_INCLUDE_DIR}")

add_executable(simulated_cudnn_planner planner_main.cpp)
target_link_libraries(simulated_cudnn_planner PRIVATE "${GPURUN_REAL_CUDNN}")
set_target_properties(simulated_cudnn_planner PROPERTIES
  OUTPUT_NAME cudnn-planner RUNTIME_OUTPUT_DIRECTORY "${simulated_gpu_folder}")

add_library(simulated_convolution OBJECT backend.cpp convolution.cpp execution.cpp plan.cpp planner.cpp)
set_property(SOURCE planner.cpp PROPERTY COMPILE_DEFINITIONS
  GPURUN_CUDNN_PLANNER="${simulated_gpu_folder}/cudnn-planner")

foreach(major 12 13)
  gpurun_simulated_library(simulated_cudnn_${major} ${major} cudnn cudnn 9)
  target_link_libraries(simulated_cudnn_${major} PRIVATE simulated_convolution simulated_operand)
  add_dependencies(simulated_cudnn_${major} simulated_cudnn_planner)
endforeach()

if(TARGET simulated_libraries_tests)
  target_sources(simulated_libraries_tests PRIVATE cudnn_test.cpp)
  target_include_directories(simulated_libraries_tests SYSTEM PRIVATE "${GPURUN_CUDNN_INCLUDE_DIR}")
  target_link_libraries(simulated_libraries_tests PRIVATE simulated_cudnn_13)
endif()
