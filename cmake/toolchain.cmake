# Compiler and linker settings that hold for every target.
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
# Most of the code decides and waits, and a run spends no time in it, so it gets only the
# optimisations that are quick to make. What a row or a step passes through asks for more.
set(CMAKE_CXX_FLAGS_RELEASE "-Og")

# gpurun_optimize(LEVEL targets...)
function(gpurun_optimize level)
  foreach(target IN LISTS ARGN)
    target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:${level}>)
  endforeach()
endfunction()

# Messages name sources from the project's root, so that ccache serves every checkout.
add_compile_options("-fmacro-prefix-map=${PROJECT_SOURCE_DIR}/=")
find_program(CCACHE_PROGRAM ccache)
if(CCACHE_PROGRAM AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER "${CCACHE_PROGRAM}")
endif()

# Designated initialisers leave out the members that keep their default.
add_compile_options(-Wall -Wextra -Wpedantic -Wshadow -Wno-missing-field-initializers)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  # GCC 12 reports overlapping copies inside std::string's operator+ (GCC bug 105329).
  add_compile_options(-Wno-restrict)
endif()
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # It takes the sources that a unit includes for headers, where private types would be a fault.
  add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-Wno-subobject-linkage>)
endif()
if(GPURUN_WERROR)
  add_compile_options(-Werror)
endif()
if(GPURUN_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=address,undefined)
endif()
if(GPURUN_SANITIZE AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # These programs are huge, and the default linker is slow.
  include(CheckLinkerFlag)
  check_linker_flag(CXX -fuse-ld=gold GPURUN_HAS_GOLD)
  add_link_options($<$<BOOL:${GPURUN_HAS_GOLD}>:-fuse-ld=gold>)
endif()
if(GPURUN_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link)
endif()
