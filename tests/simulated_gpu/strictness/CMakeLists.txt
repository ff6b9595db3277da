# A real fatbin, for the checks of images.
set(image "${CMAKE_CURRENT_BINARY_DIR}/specimens.fatbin")
add_custom_command(OUTPUT "${image}"
  COMMAND "${GPURUN_NVCC}" -fatbin -arch=compute_80 -code=compute_80,sm_80 -allow-unsupported-compiler
    -std=c++17 "-I${PROJECT_SOURCE_DIR}" -DkThreads=kMostThreads
    -include "${PROJECT_SOURCE_DIR}/trainer/backend/cuda/kernels/device_prelude.h"
    "${CMAKE_CURRENT_SOURCE_DIR}/../kernels/specimens.cu" -o "${image}"
  DEPENDS ../kernels/specimens.cu VERBATIM)

gpurun_tests(simulated_driver . simulated_driver ${CMAKE_DL_LIBS})
target_sources(simulated_driver_tests PRIVATE "${image}")
target_compile_definitions(simulated_driver_tests PRIVATE
  GPURUN_BINARY_DIR="${PROJECT_BINARY_DIR}" GPURUN_SPECIMENS="${image}")
# The old drivers lack functions that the other tests call, and LD_LIBRARY_PATH must choose among them.
target_link_options(simulated_driver_tests PRIVATE LINKER:-z,lazy LINKER:--enable-new-dtags)
add_dependencies(simulated_driver_tests simulated_drivers)
