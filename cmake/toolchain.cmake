# Compiler and linker settings that hold for every target.
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
# Only the numeric loops gain from -O3; they ask for it themselves.
set(CMAKE_CXX_FLAGS_RELEASE "-O2")

if(GPURUN_SANITIZE AND NOT GPURUN_FUZZ)
  set(gpurun_precompile ON) # See precompiled.cmake.
endif()

find_program(CCACHE_PROGRAM ccache)
# It stores nothing that is compiled with precompiled headers.
if(CCACHE_PROGRAM AND NOT CMAKE_CXX_COMPILER_LAUNCHER AND NOT gpurun_precompile)
  set(CMAKE_CXX_COMPILER_LAUNCHER "${CCACHE_PROGRAM}")
endif()

# Designated initialisers leave out the members that keep their default.
add_compile_options(-Wall -Wextra -Wpedantic -Wshadow -Wno-missing-field-initializers)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  # GCC 12 reports overlapping copies inside std::string's operator+ (GCC bug 105329).
  add_compile_options(-Wno-restrict)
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
