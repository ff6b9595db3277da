# It is loaded into users' programs, which may have an older C library and have no sanitizer. So it
# asks for no version of any symbol, and uses nothing of the C++ library's binary.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(gpurun-snapshot MODULE ${sources})
target_include_directories(gpurun-snapshot PRIVATE "${PROJECT_SOURCE_DIR}")
target_compile_options(gpurun-snapshot PRIVATE
  -O2 -fno-sanitize=all -fno-exceptions -fno-rtti -fvisibility=hidden -U_GLIBCXX_ASSERTIONS)
target_link_options(gpurun-snapshot PRIVATE -nostdlib -fno-sanitize=all -s LINKER:-z,now)
# Before glibc 2.34, dlsym is in a library of its own.
target_link_libraries(gpurun-snapshot PRIVATE gcc -Wl,--no-as-needed -l:libdl.so.2)
