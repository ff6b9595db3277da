#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "trainer/backend/cuda/task.h"

// What cuBLASLt and cuDNN offer for an operation, in common terms.
namespace gpurun::cuda {

struct Library {
  const char* name;
  std::size_t version;  ///< 91900 for 9.19.0.
};

/// An algorithm that is ready to be queued, if the workspace is large enough.
struct PlannedAlgorithm {
  Task task;
  std::int64_t workspace_bytes = 0;
};

/// One way to do an operation.
struct Algorithm {
  std::string name;  ///< Tells it from the operation's others, in every process.
  bool tensor_cores = false;
  bool deterministic = true;
  /// Takes time, so it is left until it is needed. Throws an Error if the library refuses.
  std::function<PlannedAlgorithm()> plan;
};

/// The algorithms for one operation, the most promising first.
struct Candidates {
  std::vector<Algorithm> algorithms;
  std::string refusal;  ///< What the library said, if it would not list them all.
};

/// What `list` adds until it returns, or throws an Error.
[[nodiscard]] Candidates collect(const std::function<void(std::vector<Algorithm>&)>& list);

/// The same algorithms, each followed by a kernel that does the rest of the operation.
[[nodiscard]] Candidates followed_by(Candidates candidates, const Task& rest,
                                     std::string_view name);

/// Takes from both in turn.
[[nodiscard]] Candidates interleaved(Candidates first, Candidates second);

/// A library's status, and on the same line its own explanation, if it has one.
[[nodiscard]] std::string with_reason(std::string_view status, std::string_view reason);
/// Throws an Error of `Fault::device_fault`.
[[noreturn]] void throw_library_error(const char* call, std::string_view status,
                                      std::string_view reason);

}  // namespace gpurun::cuda
