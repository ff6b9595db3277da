# gpurun_add_folder(TARGET FOLDER [UNIT])
# Gives TARGET the sources in and below FOLDER. A main.cpp is left out, and so is a subfolder with a
# CMakeLists.txt of its own.
#
# They are compiled together, since most of a small source's time goes to its headers and their
# templates: all as UNIT, or else each subfolder as a unit of its own. So a file's private names
# must be unique in its unit.
function(gpurun_add_folder target folder)
  cmake_path(ABSOLUTE_PATH folder NORMALIZE)
  file(GLOB sources CONFIGURE_DEPENDS "${folder}/*.cpp")
  list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
  target_sources(${target} PRIVATE ${sources})
  set(unit ${target} ${ARGN})
  list(GET unit -1 unit)
  set_source_files_properties(${sources} PROPERTIES UNITY_GROUP ${unit})
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${GPURUN_UNITY} UNITY_BUILD_MODE GROUP)
  file(GLOB entries CONFIGURE_DEPENDS "${folder}/*")
  foreach(entry IN LISTS entries)
    if(IS_DIRECTORY "${entry}" AND NOT EXISTS "${entry}/CMakeLists.txt")
      cmake_path(GET entry FILENAME name)
      set(inner ${target}_${name} ${ARGN})
      list(GET inner -1 inner)
      gpurun_add_folder(${target} "${entry}" ${inner})
    endif()
  endforeach()
endfunction()

# gpurun_library(NAME FOLDER [SPLIT] [PUBLIC targets...] [PRIVATE targets...])
# The sources of a folder as the library gpurun_NAME, and as one unit unless it is SPLIT.
function(gpurun_library name folder)
  cmake_parse_arguments(PARSE_ARGV 2 arg "SPLIT" "" "PUBLIC;PRIVATE")
  add_library(gpurun_${name} STATIC)
  if(arg_SPLIT)
    gpurun_add_folder(gpurun_${name} "${folder}")
  else()
    gpurun_add_folder(gpurun_${name} "${folder}" gpurun_${name})
  endif()
  target_include_directories(gpurun_${name} PUBLIC "${PROJECT_SOURCE_DIR}")
  target_link_libraries(gpurun_${name} PUBLIC ${arg_PUBLIC} PRIVATE ${arg_PRIVATE})
endfunction()

# gpurun_header_library(NAME FOLDER targets...): the same for a folder that has only headers.
function(gpurun_header_library name folder)
  add_library(gpurun_${name} INTERFACE)
  target_link_libraries(gpurun_${name} INTERFACE ${ARGN})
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

# gpurun_tests(NAME FOLDER targets...)
# The GoogleTest sources of one folder, as the program NAME_tests.
function(gpurun_tests name folder)
  add_executable(${name}_tests)
  gpurun_add_folder(${name}_tests "${folder}")
  target_link_libraries(${name}_tests PRIVATE ${ARGN} GTest::gmock GTest::gtest_main)
  # Test code is short-lived and template-heavy: optimising it costs more than it saves.
  target_compile_options(${name}_tests PRIVATE -O0)
  target_compile_definitions(${name}_tests PRIVATE GPURUN_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  gtest_discover_tests(${name}_tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
    PROPERTIES LABELS unit TIMEOUT 300)
endfunction()
