if(GPURUN_FUZZ)
  file(GLOB targets CONFIGURE_DEPENDS targets/*.cpp)
  # Of the model's library it needs only the readers.
  set(model "${PROJECT_SOURCE_DIR}/trainer/model")
  add_executable(gpurun-fuzz main.cpp target.cpp ${targets}
    "${model}/safetensors.cpp" "${model}/model_card.cpp")
  target_link_libraries(gpurun-fuzz PRIVATE gpurun_job gpurun_data ZLIB::ZLIB)
  target_compile_definitions(gpurun-fuzz PRIVATE GPURUN_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  target_link_options(gpurun-fuzz PRIVATE -fsanitize=fuzzer)
  set_target_properties(gpurun-fuzz PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
else()
  gpurun_tests(fuzz . gpurun_job gpurun_model ZLIB::ZLIB)
endif()
