#pragma once

#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "tests/simulated_gpu/driver/services.h"
#include "tests/simulated_gpu/kernels/specimens.h"

#define EXPECT_OK(call) EXPECT_EQ(call, CUDA_SUCCESS)

/// The call fails with `status`, and prints one line with `words` in it.
#define EXPECT_BROKEN(call, status, words) \
  expect_broken(                           \
      #call, [&] { return call; }, status, words)

namespace gpurun::simulated_driver {

using Floats = std::vector<float>;

/// A process has one simulated host, so each test is run again in a process of its own:
/// `if (!inside("h100")) return;`. With several setups, the test runs in each, and
/// `inside(...)` is true in its own alone.
[[nodiscard]] bool inside(const std::string& setup);

void expect_broken(const char* text, const std::function<CUresult()>& call, CUresult status,
                   const std::string& words);

[[nodiscard]] std::string read_file(const std::string& path);

/// PTX that names the specimens.
[[nodiscard]] std::string ptx(const std::string& version = "3.2", int target = 30);

/// A current context with the specimens loaded and two non-blocking streams.
struct Bench {
  explicit Bench(int device = 0);

  static float* allocate(std::size_t count);
  static float* pinned(std::size_t count);
  static CUevent mark(CUstream stream);

  /// Polls until the stream's work is done, or has failed.
  static CUresult wait(CUstream stream);

  /// Neither leaves work in `main`.
  float* upload(const Floats& values) const;
  Floats download(const float* values, std::size_t count) const;

  CUresult launch(const char* kernel, Specimen argument, CUstream stream,
                  unsigned blocks = 1) const;

  /// y[0] = factor * x[0]
  CUresult scale(const float* x, float* y, float factor, CUstream stream) const {
    return launch("specimen_scale", {x, y, 1, factor}, stream);
  }

  /// Launches on `main`, and waits.
  CUresult run(const char* kernel, Specimen argument, unsigned blocks = 1) const;

  CUcontext context = nullptr;
  CUmodule module = nullptr;
  CUstream main = nullptr;
  CUstream side = nullptr;
};

inline CUdeviceptr address(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }

}  // namespace gpurun::simulated_driver
