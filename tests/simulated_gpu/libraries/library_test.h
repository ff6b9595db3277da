#pragma once

#include <cuda.h>
#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
#include <functional>
#include <string>
#include <vector>

// What the tests of the three libraries share. A process reads its cards and faults once, so each
// test's body runs in children of a parent that never touches the driver.
namespace gpurun::simulated {

/// The cards that cublas/CMakeLists.txt asks for, after three sound H100s.
enum TestCard { gtx1070 = 3, wrong_h100, small_h100 };

using Floats = std::vector<float>;

/// A stream on the primary context of one card. Its process is short-lived, so it releases nothing.
struct Gpu {
  CUstream stream = nullptr;

  explicit Gpu(int index) {
    CUdevice device = 0;
    CUcontext context = nullptr;
    EXPECT_EQ(cuInit(0), CUDA_SUCCESS);
    EXPECT_EQ(cuDeviceGet(&device, index), CUDA_SUCCESS);
    EXPECT_EQ(cuDevicePrimaryCtxRetain(&context, device), CUDA_SUCCESS);
    EXPECT_EQ(cuCtxSetCurrent(context), CUDA_SUCCESS);
    EXPECT_EQ(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING), CUDA_SUCCESS);
  }

  CUevent mark() const {
    CUevent event = nullptr;
    EXPECT_EQ(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING), CUDA_SUCCESS);
    EXPECT_EQ(cuEventRecord(event, stream), CUDA_SUCCESS);
    return event;
  }

  CUresult wait() const {
    CUevent end = mark();
    CUresult result = CUDA_ERROR_NOT_READY;
    while (result == CUDA_ERROR_NOT_READY) result = cuEventQuery(end);
    return result;
  }

  /// Full of NaNs.
  template <typename T = float>
  static T* allocate(std::size_t count) {
    CUdeviceptr address = 0;
    EXPECT_EQ(cuMemAlloc(&address, count * sizeof(T)), CUDA_SUCCESS);
    return reinterpret_cast<T*>(address);  // NOLINT(performance-no-int-to-ptr)
  }

  template <typename T = float>
  T* upload(const std::vector<T>& values) const {
    T* const data = allocate<T>(values.size());
    EXPECT_EQ(cuMemcpyHtoDAsync(reinterpret_cast<CUdeviceptr>(data), values.data(),
                                values.size() * sizeof(T), stream),
              CUDA_SUCCESS);
    EXPECT_EQ(wait(), CUDA_SUCCESS);
    return data;
  }

  template <typename T>
  std::vector<T> download(const T* data, std::size_t count) const {
    std::vector<T> values(count);
    EXPECT_EQ(cuMemcpyDtoHAsync(values.data(), reinterpret_cast<CUdeviceptr>(data),
                                count * sizeof(T), stream),
              CUDA_SUCCESS);
    EXPECT_EQ(wait(), CUDA_SUCCESS);
    return values;
  }

  CUgraphExec capture(const std::function<void()>& calls) const {
    CUgraph graph = nullptr;
    CUgraphExec executable = nullptr;
    EXPECT_EQ(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL), CUDA_SUCCESS);
    calls();
    EXPECT_EQ(cuStreamEndCapture(stream, &graph), CUDA_SUCCESS);
    EXPECT_EQ(cuGraphInstantiateWithFlags(&executable, graph, 0), CUDA_SUCCESS);
    EXPECT_EQ(cuGraphDestroy(graph), CUDA_SUCCESS);
    return executable;
  }
};

/// Runs `body(0)` to `body(count - 1)` side by side, each in a process of its own.
inline void in_processes(int count, const char* faults, const std::function<void(int)>& body) {
  std::vector<pid_t> children;
  std::fflush(nullptr);
  for (int i = 0; i < count; ++i) {
    children.push_back(fork());
    if (children.back() != 0) continue;
    alarm(120);
    setenv("GPURUN_SIMULATED_FAULTS", faults, 1);
    body(i);
    std::fflush(nullptr);
    _exit(testing::Test::HasFailure() ? 1 : 0);
  }
  for (const pid_t child : children) {
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
  }
}

inline void on_gpu(int card, const char* faults, const std::function<void(const Gpu&)>& body) {
  in_processes(1, faults, [&](int) { body(Gpu(card)); });
}

/// Expects `call` to fail, and to report a broken rule that contains `words`.
inline void expect_broken_rule(const std::string& words, const std::function<int()>& call) {
  testing::internal::CaptureStderr();
  const int status = call();
  const std::string report = testing::internal::GetCapturedStderr();
  EXPECT_NE(status, 0) << words;
  EXPECT_TRUE(report.find("broken rule") != std::string::npos &&
              report.find(words) != std::string::npos)
      << "expected '" << words << "' in: " << report;
}

}  // namespace gpurun::simulated
