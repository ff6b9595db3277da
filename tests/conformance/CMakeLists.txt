set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests")

# The cases, which each back end's program instantiates.
file(GLOB cases CONFIGURE_DEPENDS *.cpp)
add_library(conformance_cases OBJECT ${cases})
target_link_libraries(conformance_cases PUBLIC gpurun_backend GTest::gmock)
target_compile_options(conformance_cases PRIVATE -O0)
set_target_properties(conformance_cases PROPERTIES UNITY_BUILD ${GPURUN_UNITY} UNITY_BUILD_BATCH_SIZE 0)
# The references are the only test code whose run takes longer than its optimisation. They are
# plain loops, which the sanitizers have nothing to find in and would make ten times slower.
set_property(SOURCE compare.cpp reference_attention.cpp reference_linear.cpp reference_nonlinear.cpp
  trial.cpp values.cpp PROPERTY COMPILE_OPTIONS -O2 -fno-sanitize=all -U_GLIBCXX_ASSERTIONS)

gpurun_tests(conformance cpu conformance_cases gpurun_cpu)
# Its vectors are wider than the registers, but pass only between its own functions.
set_property(SOURCE cpu/sixteen_lanes.cpp PROPERTY COMPILE_OPTIONS -Wno-psabi)
if(NOT GPURUN_SANITIZE)
  add_subdirectory(cuda)
endif()
