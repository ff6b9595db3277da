add_library(cuda_cases OBJECT backends.cpp gpu_under_test.cpp libraries_test.cpp)
target_link_libraries(cuda_cases PUBLIC gpurun_cuda gpurun_devices GTest::gmock)
target_compile_options(cuda_cases PRIVATE -O0)

# cuda_program(NAME SOURCES): the suite on the CUDA back end, with more cases or a changed original.
function(cuda_program name)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE conformance_cases cuda_cases GTest::gtest_main)
endfunction()

# simulated_test(NAME CARDS PROGRAM FILTER)
function(simulated_test name cards program filter)
  add_test(NAME ${name} COMMAND "${PROJECT_SOURCE_DIR}/scripts/simulate-gpus" ${cards} --
    "$<TARGET_FILE:${program}>" "--gtest_filter=${filter}" --gtest_brief=1)
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "GPURUN_BUILD_DIR=${PROJECT_BINARY_DIR}"
    SKIP_RETURN_CODE 77 SKIP_REGULAR_EXPRESSION "\\[  PASSED  \\] 0 tests.*SKIPPED" TIMEOUT 600)
endfunction()

cuda_program(cuda_conformance_tests attention_test.cpp bf16_test.cpp graph_test.cpp products_test.cpp
  "${PROJECT_SOURCE_DIR}/tests/trainer/graph/toys/cases.cpp")
target_link_libraries(cuda_conformance_tests PRIVATE gpurun_graph gpurun_cpu)
target_compile_options(cuda_conformance_tests PRIVATE -O0)
add_test(NAME Conformance.OnARealGpu COMMAND cuda_conformance_tests --gtest_brief=1)
set_tests_properties(Conformance.OnARealGpu PROPERTIES SKIP_REGULAR_EXPRESSION "no usable GPU" TIMEOUT 600)

# The cards differ in their image, their driver's age and how far a grid has to loop.
simulated_test(Conformance.SimulatedH100WithLibraries h100 cuda_conformance_tests "*/cuda_libraries:*/bf16_libraries:Libraries.*:CudnnAttention.*:BatchedMatmulAttention.*")
simulated_test(Conformance.SimulatedRtx3060WithOwnKernels rtx3060:driver=535 cuda_conformance_tests "*/cuda_kernels:Bf16.*:Graphs.*:Attention.*Kernels")
simulated_test(Conformance.SimulatedRtx3060WithLibraries rtx3060 cuda_conformance_tests "Libraries.*ResNet*:CudnnAttention.Has*")
simulated_test(Conformance.SimulatedRtx3060WithEveryTile rtx3060 cuda_conformance_tests "*/*_tile")
simulated_test(Conformance.SimulatedGridK1Eagerly grid-k1 cuda_conformance_tests "*/cuda_eager")

# plant_fault(NAME FILE RIGHT WRONG CASES)
# Proof that the suite and the simulated GPUs have teeth: CASES must fail once FILE says WRONG.
function(plant_fault name file right wrong cases)
  set(original "${PROJECT_SOURCE_DIR}/trainer/backend/cuda/${file}")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${original}")
  file(READ "${original}" text)
  string(FIND "${text}" "${right}" found)
  if(found EQUAL -1)
    message(FATAL_ERROR "The planted fault ${name} needs a new place: ${file} no longer has `${right}`")
  endif()
  string(REPLACE "${right}" "${wrong}" text "${text}")
  file(CONFIGURE OUTPUT "${name}.cpp" CONTENT "@text@" @ONLY)
  set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
  cuda_program(planted_${name} "${CMAKE_CURRENT_BINARY_DIR}/${name}.cpp")
  target_compile_options(planted_${name} PRIVATE -O0 -w)
  simulated_test(PlantedFault.${name} h100 planted_${name} "Conformance.${cases}/cuda_libraries")
  set_tests_properties(PlantedFault.${name} PROPERTIES PASS_REGULAR_EXPRESSION "\\[  FAILED  \\] Conformance")
endfunction()

plant_fault(missing_stream_wait feeder.cpp
  "order_after(stream_, copies_, slot.copied)" "" "QueuedRuns*")
plant_fault(host_pointer feeder.cpp
  "source.pointer<unsigned char>()" "reinterpret_cast<const unsigned char*>(batch.records->inputs.data())" "QueuedRuns*")
plant_fault(swapped_leading_dimension cublas.cpp
  "(strided), contiguous)" "(strided), strided)" "Matmul*")
plant_fault(frozen_learning_rate executable.cpp
  "intake_.rows > 0 ? batch : Batch{.params = batch.params}"
  "[&] { static float recorded; if (runs_ <= 2) recorded = batch.params.learning_rate;
         Batch frozen = batch; frozen.params.learning_rate = recorded; return frozen; }()"
  "QueuedRuns*")
