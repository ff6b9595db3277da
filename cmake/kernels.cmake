# Builds the GPU kernels with whichever of nvcc and clang is there, for embedding in the programs.
# With neither, gpurun trains on the CPU and says why.
option(GPURUN_CUDA "Build the GPU kernels" ON)
set(GPURUN_CUDA_ARCHITECTURES 75 80 86 89 90 100 120 CACHE STRING
  "Compute capabilities that get machine code, as far as nvcc knows them")

if(GPURUN_CUDA)
  find_program(GPURUN_NVCC nvcc HINTS ENV CUDA_HOME ENV CUDA_PATH PATH_SUFFIXES bin PATHS /usr/local/cuda)
  find_program(GPURUN_PTX_CLANG NAMES clang++-14 clang++-15 clang++-16 clang++-17 clang++-18 clang++)
endif()
# A toolkit is often left over from other work, and too old for this C++ compiler or these kernels.
# That must not stop the build, since clang's PTX serves every card.
if(GPURUN_CUDA AND GPURUN_NVCC AND NOT GPURUN_NVCC STREQUAL GPURUN_WORKING_NVCC)
  set(trial "${PROJECT_BINARY_DIR}/CMakeFiles/nvcc_trial")
  file(WRITE "${trial}.cu" "__global__ void trial(int* x) { if constexpr (true) *x = 1; }\n")
  execute_process(
    COMMAND "${GPURUN_NVCC}" -cubin -arch=sm_75 -std=c++17 -allow-unsupported-compiler "${trial}.cu" -o "${trial}.cubin"
    RESULT_VARIABLE status OUTPUT_QUIET ERROR_VARIABLE complaint TIMEOUT 120)
  if(status EQUAL 0)
    set(GPURUN_WORKING_NVCC "${GPURUN_NVCC}" CACHE INTERNAL "The nvcc that has built a kernel")
  else()
    string(REGEX MATCH "[^\n]+" complaint "${complaint}\n${status}")
    message(WARNING "${GPURUN_NVCC} cannot build a kernel (${complaint}). gpurun does not need it: "
      "the kernels are built by clang alone. -DGPURUN_NVCC=OFF ends this warning.")
    set(GPURUN_NVCC OFF)
  endif()
endif()
if(GPURUN_NVCC)
  file(REAL_PATH "${GPURUN_NVCC}" nvcc)
  cmake_path(GET nvcc PARENT_PATH nvcc_folder)
  find_path(GPURUN_CUDA_INCLUDE_DIR cuda.h HINTS "${nvcc_folder}/../include" PATHS /usr/local/cuda/include)
endif()

# gpurun_embed_kernels(SOURCE): SOURCE takes in the kernels' images.
function(gpurun_embed_kernels source)
  set(folder "${PROJECT_SOURCE_DIR}/trainer/backend/cuda/kernels")
  set(common -std=c++17 -O3 "-I${PROJECT_SOURCE_DIR}" -include "${folder}/device_prelude.h" "${folder}/kernels.cu")
  set(images "")
  set(definitions "")

  if(GPURUN_CUDA AND GPURUN_NVCC)
    execute_process(COMMAND "${GPURUN_NVCC}" --version OUTPUT_VARIABLE about)
    execute_process(COMMAND "${GPURUN_NVCC}" --list-gpu-code OUTPUT_VARIABLE known ERROR_QUIET)
    string(REGEX MATCH "release (([0-9]+)\\.[0-9]+)" about "${about}")
    list(APPEND definitions "GPURUN_NVCC_VERSION=\"${CMAKE_MATCH_1}\"" "GPURUN_NVCC_MAJOR=${CMAKE_MATCH_2}")
    # All machine code comes from one PTX, which also serves cards that are newer than this list.
    set(codes compute_75)
    foreach(architecture IN LISTS GPURUN_CUDA_ARCHITECTURES)
      if(known MATCHES "sm_${architecture}\n")
        string(APPEND codes ",sm_${architecture}")
      endif()
    endforeach()
    set(image "${CMAKE_CURRENT_BINARY_DIR}/kernels.fatbin")
    add_custom_command(OUTPUT "${image}"
      COMMAND "${GPURUN_NVCC}" -fatbin -arch=compute_75 -code=${codes} -allow-unsupported-compiler
        -Xptxas=-warn-spills,-warn-lmem-usage $<$<BOOL:${GPURUN_WERROR}>:-Werror=all-warnings> ${common} -MD -MF "${image}.d" -o "${image}"
      DEPFILE "${image}.d" COMMENT "Building the GPU kernels with nvcc" COMMAND_EXPAND_LISTS VERBATIM)
    list(APPEND images "${image}")
    list(APPEND definitions "GPURUN_FATBIN=\"${image}\"")
  endif()

  if(GPURUN_CUDA AND GPURUN_PTX_CLANG)
    set(image "${CMAKE_CURRENT_BINARY_DIR}/kernels.ptx")
    # A toolkit that clang found would raise the version of the PTX.
    add_custom_command(OUTPUT "${image}"
      COMMAND "${GPURUN_PTX_CLANG}" -x cuda --cuda-device-only --cuda-gpu-arch=sm_30 -nocudainc -nocudalib
        --cuda-path=/nonexistent -Wall -Wextra $<$<BOOL:${GPURUN_WERROR}>:-Werror> -S ${common}
        -MD -MF "${image}.d" -o "${image}"
      DEPFILE "${image}.d" COMMENT "Building the GPU kernels with clang" COMMAND_EXPAND_LISTS VERBATIM)
    list(APPEND images "${image}")
    list(APPEND definitions "GPURUN_PTX=\"${image}\"")
  endif()

  set_source_files_properties("${source}" PROPERTIES COMPILE_DEFINITIONS "${definitions}" OBJECT_DEPENDS "${images}")
endfunction()
