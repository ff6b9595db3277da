#pragma once

#include <dlfcn.h>

#include <atomic>

// NOLINTBEGIN(bugprone-macro-parentheses)

/// Defines what a program calls in place of the C library's function `name`. It has another name
/// here, since the headers declare some of those differently from one release to the next.
#define GPURUN_HOOK(Result, name, parameters)                                         \
  extern "C" [[gnu::visibility("default")]] Result hook_##name parameters asm(#name); \
  Result hook_##name parameters

/// The function that the hook stands in front of; null if there is none.
#define GPURUN_NEXT_AS(Function, name)                              \
  ([] {                                                             \
    static std::atomic<void*> found = nullptr;                      \
    if (found.load() == nullptr) found = ::dlsym(RTLD_NEXT, #name); \
    return reinterpret_cast<Function>(found.load());                \
  }())
#define GPURUN_NEXT(name) GPURUN_NEXT_AS(decltype(&hook_##name), name)

// NOLINTEND(bugprone-macro-parentheses)
