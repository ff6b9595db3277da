function(gpurun_sources result folder recurse)
  if(recurse)
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS "${folder}/*.cpp")
  else()
    file(GLOB sources CONFIGURE_DEPENDS "${folder}/*.cpp")
  endif()
  set(${result} ${sources} PARENT_SCOPE)
endfunction()

# gpurun_library(NAME FOLDER [RECURSE] [PUBLIC targets...] [PRIVATE targets...])
# The sources of one folder, less its main.cpp, as the library gpurun_NAME.
function(gpurun_library name folder)
  cmake_parse_arguments(PARSE_ARGV 2 arg "RECURSE" "" "PUBLIC;PRIVATE")
  gpurun_sources(sources "${folder}" ${arg_RECURSE})
  list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
  if(NOT sources)
    add_library(gpurun_${name} INTERFACE)
    target_link_libraries(gpurun_${name} INTERFACE ${arg_PUBLIC})
    return()
  endif()
  add_library(gpurun_${name} STATIC ${sources})
  target_include_directories(gpurun_${name} PUBLIC "${PROJECT_SOURCE_DIR}")
  target_link_libraries(gpurun_${name} PUBLIC ${arg_PUBLIC} PRIVATE ${arg_PRIVATE})
  gpurun_use_precompiled(gpurun_${name} library)
endfunction()

# gpurun_program(NAME MAIN targets...)
# An installed program. The programs find each other in their own folder, so the tree can move.
function(gpurun_program name main)
  add_executable(${name} ${main})
  target_link_libraries(${name} PRIVATE ${ARGN})
  set_target_properties(${name} PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin"
    INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS ${name} RUNTIME DESTINATION "${CMAKE_INSTALL_BINDIR}")
endfunction()

# gpurun_tests(NAME FOLDER [RECURSE] targets...)
# The GoogleTest sources of one folder, as the program NAME_tests.
function(gpurun_tests name folder)
  cmake_parse_arguments(PARSE_ARGV 2 arg "RECURSE" "" "")
  gpurun_sources(sources "${folder}" ${arg_RECURSE})
  add_executable(${name}_tests ${sources})
  target_link_libraries(${name}_tests PRIVATE ${arg_UNPARSED_ARGUMENTS} GTest::gmock GTest::gtest_main)
  # Test code is short-lived and template-heavy: optimising it costs more than it saves.
  target_compile_options(${name}_tests PRIVATE -O0)
  target_compile_definitions(${name}_tests PRIVATE GPURUN_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  gpurun_use_precompiled(${name}_tests test)
  gtest_discover_tests(${name}_tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
    PROPERTIES LABELS unit TIMEOUT 300)
endfunction()
