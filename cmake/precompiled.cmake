# The sanitizer build is unoptimised, so much of its time would go to parsing the same headers.
# The release build takes none of this: it is what finds a missing #include.

# gpurun_use_precompiled(TARGET library|test)
function(gpurun_use_precompiled target kind)
  if(gpurun_precompile)
    target_precompile_headers(${target} REUSE_FROM precompiled_${kind})
  endif()
endfunction()

if(NOT gpurun_precompile)
  return()
endif()

# A source with other flags, such as OpenMP's, reads the headers as text.
set(CMAKE_PCH_WARN_INVALID OFF)
set(nothing "${PROJECT_BINARY_DIR}/precompiled.cpp")
file(CONFIGURE OUTPUT "${nothing}" CONTENT "")
foreach(kind library test)
  add_library(precompiled_${kind} OBJECT EXCLUDE_FROM_ALL "${nothing}")
  target_link_libraries(precompiled_${kind} PRIVATE fmt::fmt)
  target_precompile_headers(precompiled_${kind} PRIVATE "${CMAKE_CURRENT_LIST_DIR}/precompiled.h")
endforeach()
if(GPURUN_TESTS)
  find_package(GTest REQUIRED)
  target_link_libraries(precompiled_test PRIVATE GTest::gtest)
  target_precompile_headers(precompiled_test PRIVATE <gtest/gtest.h>)
endif()
