# Stand-ins for NVIDIA's driver and libraries (docs/dev/simulated-gpus.md), never installed.
set(simulated_gpu_folder "${PROJECT_BINARY_DIR}/simulated_gpu")
add_custom_target(simulated_gpu ALL)

if(GPURUN_SANITIZE)
  set(obstacle "their fibres and their checks of memory cannot run under AddressSanitizer")
elseif(NOT GPURUN_CUDA_INCLUDE_DIR)
  set(obstacle "the CUDA toolkit's headers were not found")
endif()
if(obstacle)
  message(STATUS "The simulated GPUs are left out: ${obstacle}")
  file(WRITE "${simulated_gpu_folder}/left-out" "${obstacle}\n")
  return()
endif()
file(REMOVE "${simulated_gpu_folder}/left-out")

set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_FLAGS_RELEASE "-O2")
include_directories("${PROJECT_SOURCE_DIR}")
include_directories(SYSTEM "${GPURUN_CUDA_INCLUDE_DIR}")

# gpurun_stand_in(TARGET FOLDER NAME VERSION sources...): <build>/simulated_gpu/FOLDER/libNAME.so.VERSION
function(gpurun_stand_in target folder name version)
  add_library(${target} SHARED ${ARGN})
  # Without a run path, the driver that simulate-gpus chose is the only one that can be found.
  set_target_properties(${target} PROPERTIES
    PREFIX lib OUTPUT_NAME ${name} SUFFIX .so.${version} SKIP_BUILD_RPATH ON
    LIBRARY_OUTPUT_DIRECTORY "${simulated_gpu_folder}/${folder}")
  target_link_options(${target} PRIVATE LINKER:-z,defs LINKER:-z,nodelete)
  add_dependencies(simulated_gpu ${target})
endfunction()

# gpurun_simulated_library(TARGET CUDA_MAJOR cublas|cudnn|nccl NAME VERSION sources...)
# A library that runs on the simulated driver, through driver/services.h. For example:
#   gpurun_simulated_library(simulated_cublas_12 12 cublas cublasLt 12 matmul.cpp)
function(gpurun_simulated_library target cuda_major library name version)
  gpurun_stand_in(${target} cuda${cuda_major}/${library} ${name} ${version} ${ARGN} ../libraries/build.cpp)
  target_compile_definitions(${target} PRIVATE GPURUN_CUDA_MAJOR=${cuda_major})
  target_link_libraries(${target} PRIVATE simulated_driver)
endfunction()

# gpurun_stand_in_by_age(TARGET FOLDER NAME EXPORTS VERSIONS versions... OBJECTS targets...)
# The driver's libraries: FOLDER-VERSION for each CUDA version, newest first, that added functions.
# The list `since_VERSION` names those, and the older libraries lack them. TARGET is the newest.
function(gpurun_stand_in_by_age newest folder name exported)
  cmake_parse_arguments(PARSE_ARGV 4 arg "" "" "VERSIONS;OBJECTS")
  set(absent "*")
  set(target ${newest})
  foreach(version IN LISTS arg_VERSIONS)
    set(exports "${CMAKE_CURRENT_BINARY_DIR}/exports-${version}.map")
    file(CONFIGURE OUTPUT "${exports}" CONTENT "{ global: ${exported}; local: ${absent}; };\n")
    gpurun_stand_in(${target} ${folder}-${version} ${name} 1)
    target_link_libraries(${target} PRIVATE simulated_host ${arg_OBJECTS} Threads::Threads)
    target_link_options(${target} PRIVATE "LINKER:--version-script=${exports}")
    set_target_properties(${target} PROPERTIES LINK_DEPENDS "${exports}")
    add_dependencies(simulated_drivers ${target})
    list(APPEND absent ${since_${version}})
    set(target ${newest}_before_${version})
  endforeach()
endfunction()

add_custom_target(simulated_drivers)
add_library(simulated_host OBJECT host/host.cpp host/presence.cpp)
add_subdirectory(nvml)
add_subdirectory(driver)
add_subdirectory(strictness)

# The arithmetic that the stand-ins for cuBLASLt and cuDNN share, in both CUDA majors.
add_library(simulated_operand OBJECT libraries/operand.cpp)
target_compile_options(simulated_operand PRIVATE -O3 -fno-semantic-interposition)
add_subdirectory(cublas)
add_subdirectory(cudnn)
add_subdirectory(nccl)
