find_package(GTest REQUIRED)
include(GoogleTest)

gpurun_tests(core trainer/core gpurun_core)
gpurun_tests(spec trainer/spec gpurun_spec)
gpurun_tests(data trainer/data gpurun_data ZLIB::ZLIB)
gpurun_tests(program trainer/program gpurun_program)
gpurun_tests(model trainer/model gpurun_model)
gpurun_tests(protocol trainer/protocol gpurun_protocol)
gpurun_tests(train trainer/train gpurun_train gpurun_cpu)
gpurun_tests(conformance conformance gpurun_cpu)
# The references are the only test code whose run takes longer than its optimisation.
set_property(SOURCE conformance/compare.cpp conformance/reference_linear.cpp
  conformance/reference_nonlinear.cpp conformance/trial.cpp conformance/values.cpp
  PROPERTY COMPILE_OPTIONS -O1)
add_subdirectory(runner)

# Every test program and no more, for builds that need not make the product's own programs.
add_custom_target(unit_tests)
foreach(folder . runner)
  get_directory_property(programs DIRECTORY ${folder} BUILDSYSTEM_TARGETS)
  list(REMOVE_ITEM programs unit_tests)
  if(programs)
    add_dependencies(unit_tests ${programs})
  endif()
endforeach()
