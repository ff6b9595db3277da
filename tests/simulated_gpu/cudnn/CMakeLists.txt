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
# It offers engines that compile only if it finds a driver's functions. Here all but a few of them
# give CUDA_ERROR_NO_DEVICE.
file(READ "${GPURUN_CUDA_INCLUDE_DIR}/cuda.h" header)
string(REGEX MATCHALL "cu[A-Z][A-Za-z0-9_]+" functions "${header}")
list(REMOVE_DUPLICATES functions)
list(TRANSFORM functions REPLACE "(.+)" "extern \"C\" [[gnu::weak, gnu::alias(\"no_device\")]] int \\1()")
file(CONFIGURE OUTPUT no_device.cpp CONTENT "extern \"C\" int no_device() { return 100; }\n@functions@;\n" @ONLY)
gpurun_stand_in(simulated_planner_driver planner cuda 1 planner_driver.cpp "${CMAKE_CURRENT_BINARY_DIR}/no_device.cpp")
add_dependencies(simulated_cudnn_planner simulated_planner_driver)

add_library(simulated_convolution OBJECT backend.cpp convolution.cpp execution.cpp fusion.cpp plan.cpp
  planner.cpp)
set_property(SOURCE planner.cpp PROPERTY COMPILE_DEFINITIONS
  GPURUN_CUDNN_PLANNER="${simulated_gpu_folder}/cudnn-planner"
  GPURUN_PLANNER_DRIVER="${simulated_gpu_folder}/planner")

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
